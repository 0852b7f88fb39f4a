"""One module a command, named after it and exposing it as `command`. `hearank.cli.GROUPS` lists it.

`--help` imports them all, so each imports anything heavier than click inside its function.
"""
