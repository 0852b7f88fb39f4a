"""hearank as a user installs it, outside the checkout, and a reader who follows a page of the manual with it."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress

from tests.support.needs import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def outside(installation, folder):
    """Where and how to run what is installed there. No variable leads back to the checkout or its tests."""
    path = f"{installation}/venv/bin:/usr/bin:/bin"
    return {"cwd": folder, "env": {"PATH": path, "HOME": str(installation), "POLARS_MAX_THREADS": "1"}}


def install(requirement, folder):
    """The new environment borrows the dependencies of this one, but not its hearank."""
    venv.create(home := folder / "venv", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", requirement, cwd=folder)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    found = run("sh", "-c", "command -v hearank; python -c 'import hearank as h; print(h)'", **outside(folder, folder))
    assert found.startswith(f"{home}/bin/hearank\n"), found
    assert f"{packages}/hearank/__init__.py" in found, found


def _shape(line):
    """A line without what differs from one day or terminal to the next."""
    line = re.sub(r"\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\b|\b[0-9a-f]{8,}\b", "0", line)
    return re.sub(r"[\s─]+", " ", re.sub(r"\d[\d.,]*", "0", line)).strip()


class Reader:
    """Types a page's `sh` blocks into one shell, in order. A command that fails, even in a pipe, fails the test."""

    def __init__(self, page, installation, folder, demo):
        self.page, self.folder, self._demo = ROOT / "docs" / page, folder, demo
        self.left, self.printed, self._shell = self._blocks("sh"), "", None
        self.variables = outside(installation, folder)["env"]
        folder.mkdir()

    def _blocks(self, language):
        return re.findall(rf"^ *```{language}\n(.*?)^ *```", self.page.read_text(), re.MULTILINE | re.DOTALL)

    def _copy_demo(self):
        made = self._demo()
        shutil.copytree(made / "hearank-demo", self.folder / "hearank-demo")
        return (made / "printed").read_text()

    def use_demo(self):
        """As after `hearank demo` and `export HEARANK_STORE=hearank-demo`. Gives the store's path."""
        self._copy_demo()
        self.variables["HEARANK_STORE"] = "hearank-demo"
        return self.folder / "hearank-demo"

    def use(self, *names):
        """Copy these files or folders of the repository, such as `examples`, to where the reader stands."""
        for name in names:
            (copy := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, copy)

    def follow(self, through=None):
        """Run the blocks that are left, or stop after the first that holds this text. Gives what they printed."""
        assert any((through or "") in block for block in self.left), f"No block is left with {through!r}"
        start = len(self.printed)
        while self.left:
            block = self.left.pop(0)
            self.printed += self._copy_demo() if block == "hearank demo\n" else self.type(block)
            if through and through in block:
                break
        return self.printed[start:]

    def type(self, commands):
        """Run these in the reader's shell, which starts with `variables`. Gives standard output and error."""
        if not self._shell:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
            variables = {name: str(value) for name, value in self.variables.items()}
            self._shell = subprocess.Popen(["bash", "-euo", "pipefail"], cwd=self.folder, env=variables, **pipes)
        script, log = self.folder.with_name("typed.sh"), self.folder.with_name("printed.log")
        script.write_text(commands)
        log.unlink(missing_ok=True)  # a server that an earlier block started keeps the old one
        print(f"source '{script}' </dev/null >>'{log}' 2>&1; echo done", file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline() == "done\n", f"{commands}\n{log.read_text()}"
        return log.read_text()

    def unprinted(self):
        """The lines of the page's `text` blocks that nothing printed, numbers aside. `...` stands for anything."""
        printed = _shape(self.printed)
        shown = [line for block in self._blocks("text") for line in block.splitlines()]
        return [line for line in shown if not all(_shape(part) in printed for part in line.split("..."))]

    def leave(self):
        """End the shell, and whatever it left running."""
        if self._shell:
            with self._shell, suppress(ProcessLookupError):
                os.killpg(self._shell.pid, signal.SIGKILL)
