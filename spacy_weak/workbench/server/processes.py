"""Starts child processes that do not compete with the server for the CPU."""

import os
import subprocess
import sys
from pathlib import Path

_NICENESS_INCREMENT = 10
_ENVIRONMENT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "WASABI_NO_PRETTY": "1"}


def start_background_process(*arguments: str | Path, stderr: int | None) -> subprocess.Popen[str]:
    """Run Python with `arguments` at low priority, with text pipes for stdin and stdout.

    The process must exit at the end of its stdin, so that it cannot outlive the server.
    """
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.BELOW_NORMAL_PRIORITY_CLASS
    process = subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=os.environ | _ENVIRONMENT,
        encoding="utf-8",
        errors="replace",
        creationflags=creation_flags,
    )
    if sys.platform != "win32":
        niceness = os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS_INCREMENT
        os.setpriority(os.PRIO_PROCESS, process.pid, niceness)
    return process
