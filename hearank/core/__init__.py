"""What every layer shares, and nothing that knows what a host is: errors, times, safe writes, progress, executors."""
