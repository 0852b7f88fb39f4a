"""What some tests need from the machine. Each function skips the test, with the reason, where it is missing."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# Read at import, since the tests run with hearank's variables cleared.
SHARED = Path(os.environ.get("HEARANK_SHARED", ROOT.parent / "shared"))


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, ROOT.glob(".tools/*/bin"))]
    return shutil.which(name, path=os.pathsep.join(folders)) or pytest.skip(f"{name} is not installed")


def shared_file(relative):
    path = SHARED / relative
    return path if path.exists() else pytest.skip(f"{relative} is not in {SHARED}; set HEARANK_SHARED")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
