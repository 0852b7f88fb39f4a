"""Slurm: features and weights on nodes."""
