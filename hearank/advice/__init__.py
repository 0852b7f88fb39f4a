"""A risk list made into decisions: tiers, placement, costs, spares and replay."""
