"""A ranker made into a model and a list: training rows, calibration and reasons."""
