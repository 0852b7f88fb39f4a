"""Where a list goes: files, metrics and webhooks. Nothing here knows the store."""
