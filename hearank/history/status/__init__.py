"""Which hosts are down, silent or unobserved now."""
