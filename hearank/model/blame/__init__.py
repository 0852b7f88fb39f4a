"""Blame by inference: from which jobs died and which lived, how likely each host is to be killing them."""
