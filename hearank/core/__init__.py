"""What every layer shares: errors, times, record shapes and safe file writes."""
