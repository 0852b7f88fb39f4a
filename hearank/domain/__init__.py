"""The words that all layers share: records, the risk list, tiers, pools and host lists. No input or output."""
