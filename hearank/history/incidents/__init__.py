"""Failures made into incidents and outages."""
