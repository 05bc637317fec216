"""Edits lines of a user's file, and preserves every other byte."""

import io
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ...errors import WeakError
from ...util.atomic import write_atomically
from ...util.files import UTF_8

_BOM = "\ufeff"


@dataclass(frozen=True)
class LinePatch:
    """The replacement of `removed` by `added` at line index `start`, without line terminators."""

    start: int
    removed: tuple[str, ...]
    added: tuple[str, ...]


class TextFile:
    """A file's content in memory. Each of `lines` includes its line terminator."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._encoding = path, encoding or UTF_8
        self._original = self._read_bytes()
        try:
            text = self._original.decode(self._encoding)
        except UnicodeError:
            raise WeakError(f"{path}: the file is not {self._encoding.upper()} text.") from None
        self._bom = _BOM * text.startswith(_BOM)
        self.lines = split_lines(text.removeprefix(_BOM))
        self.newline = match[0] if (match := re.search(r"\r\n|\r|\n", text)) else "\n"

    def _read_bytes(self) -> bytes:
        return self.path.read_bytes() if self.path.exists() else b""

    def append(self, line: str) -> None:
        if self.lines and not self.lines[-1].endswith(("\r", "\n")):
            self.lines[-1] += self.newline
        self.lines.append(line + self.newline)

    def replace_lines(self, index: int, new: Sequence[str], count: int = 1) -> None:
        """Replace `count` lines from `index` by `new`, whose lines have no terminator."""
        self.lines[index : index + count] = [line + self.newline for line in new]

    def list_bare_lines(self) -> list[str]:
        """Return `lines` without their terminators."""
        return [line.rstrip("\r\n") for line in self.lines]

    def compute_patch(self) -> LinePatch:
        """Return the unsaved changes as one patch."""
        original = self._original.decode(self._encoding).removeprefix(_BOM)
        old, new = [x.rstrip("\r\n") for x in split_lines(original)], self.list_bare_lines()
        start = _count_common_prefix(old, new)
        suffix = _count_common_prefix(old[start:][::-1], new[start:][::-1])
        return LinePatch(start, *(tuple(x[start : len(x) - suffix]) for x in (old, new)))

    def to_bytes(self) -> bytes:
        try:
            return (self._bom + "".join(self.lines)).encode(self._encoding)
        except UnicodeError:
            raise WeakError(f"{self.path} can't hold this text as {self._encoding}.") from None

    def save(self) -> None:
        """Write the file atomically and durably. Raise WeakError if it has changed on disk."""
        target, content = self.path.resolve(), self.to_bytes()  # preserve a symbolic link
        if target.exists() and not os.access(target, os.W_OK):
            raise WeakError(f"{self.path} is read-only.")
        with write_atomically(target) as temporary_path:
            with temporary_path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
            if self._read_bytes() != self._original:
                raise WeakError(f"{self.path} has just changed elsewhere. Nothing was saved.")
        self._original = content


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    pairs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def split_lines(text: str) -> list[str]:
    """Split as the readers do. `str.splitlines` would also split at form feeds."""
    return io.StringIO(text, newline="").readlines()


def parse_line_index(location: str) -> int | None:
    """Return the 0-based line index of a location such as "cities.txt, line 3"."""
    match = re.search(r", line (\d+)$", location)
    return int(match[1]) - 1 if match else None
