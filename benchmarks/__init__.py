"""Speed and memory, each beside a baseline from the same run. A benchmark is a module with a `run()`."""
