"""Steering each scheduler by a list: its marks on nodes, its scoring and its wire formats."""
