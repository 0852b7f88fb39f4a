"""What rankers are built from: encoding, tuning, networks, and the rate and linear models that several share."""
