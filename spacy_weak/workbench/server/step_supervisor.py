"""A script that runs a command, and kills its process tree at the end of stdin.

Usage: python step_supervisor.py COMMAND...

The server closes stdin to cancel a step, and the operating system closes it if the server dies.
The script imports nothing from its package, since spaCy takes seconds to import.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

import psutil

_KILL_TIMEOUT_SECONDS = 5


def kill_descendants() -> None:
    """Kill all descendants. They are suspended first, so that none can start another process."""
    suspended: set[psutil.Process] = set()
    while running := set(psutil.Process().children(recursive=True)) - suspended:
        for process in running:
            with suppress(psutil.Error):
                process.suspend()
        suspended |= running
    for process in suspended:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(suspended, _KILL_TIMEOUT_SECONDS)


def supervise_command(command: list[str]) -> None:
    """Run `command`. Exit with 0 if it succeeds, and with 1 if it fails or is cancelled."""
    exit_codes: SimpleQueue[int] = SimpleQueue()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def wait_for_cancellation() -> None:
        os.read(sys.stdin.fileno(), 1)
        exit_codes.put(1)

    exit_code = 1
    try:
        threading.Thread(target=wait_for_cancellation, daemon=True).start()
        threading.Thread(target=lambda: exit_codes.put(process.wait()), daemon=True).start()
        exit_code = exit_codes.get()
    finally:
        kill_descendants()
        os._exit(int(exit_code != 0))  # without waiting for the threads


if __name__ == "__main__":
    supervise_command(sys.argv[1:])
