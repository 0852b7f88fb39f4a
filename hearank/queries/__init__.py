"""One module a question. Each only reads, and gives one typed result."""
