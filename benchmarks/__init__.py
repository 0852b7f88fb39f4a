"""Speed and memory, each beside a baseline from the same run. Each module but `measure` has a `run()`."""
