"""Where a list goes: files, metrics and marks on the nodes of a cluster."""
