"""Plain text files."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ...util.files import UTF_8, Location, read_blocks, read_lines

SPLIT_MODES = ("lines", "paragraphs", "none")


def read_text(path: Path, encoding: str | None, split: str) -> Iterator[tuple[Location, str]]:
    """Yield each line or paragraph, or the whole text, according to `split`."""
    if split == "none":
        if text := "".join(read_blocks(path, encoding or UTF_8, limit=100_000_000)).strip():
            yield Location(path), text
        return
    numbered_lines = enumerate(read_lines(path, encoding), 1)
    for has_text, run in groupby(numbered_lines, key=lambda item: bool(item[1].strip())):
        if has_text and split == "lines":
            yield from ((Location(path, line_number), line.strip()) for line_number, line in run)
        elif has_text:
            line_numbers, lines = zip(*run, strict=True)
            yield Location(path, line_numbers[0]), "".join(lines).strip()
