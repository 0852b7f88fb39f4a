"""Reading the facts of `domain.liveness`. The server finds the few hosts with news, and only theirs are read."""
