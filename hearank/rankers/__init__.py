"""Rankers: one protocol, one file a ranker, and the calibrated model that wraps one."""
