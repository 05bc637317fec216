"""Writes several of the user's files as one reversible change."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import WeakError
from .text_files import TextFile, split_lines


@dataclass(frozen=True)
class FileEdit:
    """The text of a file before and after an edit. None means that the file does not exist."""

    path: Path
    before: str | None
    after: str | None
    encoding: str | None = None

    def invert(self) -> FileEdit:
        return replace(self, before=self.after, after=self.before)

    def is_applicable(self) -> bool:
        """Return True if the file is in the state `before`."""
        return (read_text(self.path, self.encoding) if self.path.exists() else None) == self.before

    def write(self) -> None:
        file = TextFile(self.path, self.encoding)  # `save` detects any later change
        if not self.is_applicable():
            raise WeakError(f"{self.path} has changed in the meantime, so it stays as it is.")
        if self.after is None:
            self.path.unlink()
        else:
            file.lines = split_lines(self.after)
            file.save()


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return a file's text with its own line endings, and without a byte order mark."""
    return "".join(TextFile(path, encoding).lines)


@contextmanager
def write_edits(edits: Sequence[FileEdit]) -> Iterator[None]:
    """Write all `edits`. Restore the files if one write fails, or if the block raises."""
    with ExitStack() as rollback:
        for edit in edits:
            if edit.before != edit.after:
                edit.write()
                rollback.callback(edit.invert().write)
        yield
        rollback.pop_all()
