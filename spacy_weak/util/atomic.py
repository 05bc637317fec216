"""Atomic replacement of output files and directories."""

import glob
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import ctypes

lazy from filelock import FileLock

_SCRATCH_SUFFIX_PATTERN = "[a-z0-9_]" * 8  # as `mkdtemp` generates it
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2  # also the value of RENAME_SWAP on macOS


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a path for a file or directory that replaces `target` if the block succeeds.

    The path is in a locked scratch directory beside `target`. The block may create siblings whose
    names start with `target.name`; they are deleted.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_scratch_directories(target)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    staged = scratch / target.name
    try:
        with FileLock(f"{staged}.lock"):
            yield staged
            if not (target.is_dir() and staged.is_dir()):
                os.replace(staged, target)
            elif not _exchange_paths(staged, target):
                os.replace(target, f"{staged}.old")
                os.replace(staged, target)
    finally:
        _remove_scratch_directory(scratch, target)


def remove_stale_scratch_directories(directory: Path) -> None:
    """Remove the scratch directories that killed processes have left in `directory`."""
    for scratch in list(directory.glob(f".?*.{_SCRATCH_SUFFIX_PATTERN}")):
        _remove_stale_scratch_directories(directory / scratch.stem.removeprefix("."))


def _exchange_paths(first: Path, second: Path) -> bool:
    """Swap two paths in one system call. Return False if it fails, as on Windows and NFS."""
    if sys.platform == "win32":
        return False
    libc, old, new = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, old, _AT_FDCWD, new, _RENAME_EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(old, new, _RENAME_EXCHANGE) == 0


def _remove_stale_scratch_directories(target: Path) -> None:
    """Remove the scratch directories of `target` whose lock no process holds."""
    for scratch in target.parent.glob(f".{glob.escape(target.name)}.{_SCRATCH_SUFFIX_PATTERN}"):
        with suppress(OSError):  # includes the timeout of a lock that is held
            if all(path.name.startswith(target.name) for path in scratch.iterdir()):
                with FileLock(scratch / f"{target.name}.lock", blocking=False):
                    _remove_scratch_directory(scratch, target)
                scratch.rmdir()  # Windows deletes the lock file only on release


def _remove_scratch_directory(scratch: Path, target: Path) -> None:
    """Remove `scratch`. Restore `target` first if it was interrupted between the two renames."""
    staged, backup = scratch / target.name, scratch / f"{target.name}.old"
    if staged.exists() and backup.exists() and not target.exists():
        os.replace(backup, target)
    shutil.rmtree(scratch, ignore_errors=True)
