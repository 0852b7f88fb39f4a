"""Watching each new driver, firmware or kernel for a failure rate above that of the hosts that lack it."""
