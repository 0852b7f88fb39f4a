"""What is amiss with a history."""
