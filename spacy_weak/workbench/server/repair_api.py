"""The endpoints that edit an invalid rule file as text, since no project can load with it."""

import re
from pathlib import Path
from uuid import uuid4

from ...errors import WeakError
from ..editors.file_edits import FileEdit
from ..editors.text_files import TextFile, split_lines
from ..responses import InvalidRule
from .watcher import ProjectWatcher

_MAX_TEXT_LENGTH = 100_000


class RepairApi:
    """Edits only a file that both the labeller and the watcher's error name."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher = watcher
        self._edits: dict[str, FileEdit] = {}

    def get_invalid_rule(self) -> InvalidRule | None:
        """Return the line that the error names, or the whole file if it names no line."""
        for path in filter(Path.is_file, self._watcher.labeller_paths):
            pattern = rf"(?<!\S){re.escape(str(path))}(?:, line (\d+)|[:,])"
            if match := re.search(pattern, self._watcher.error or ""):
                line = int(match[1]) if match[1] else None
                try:
                    text = "\n".join(TextFile(path).list_bare_lines()[_to_slice(line)])
                except WeakError:  # compressed, or not UTF-8
                    return None
                if len(text) <= _MAX_TEXT_LENGTH:
                    return InvalidRule(path=str(path), line=line, text=text)
        return None

    def repair_rule(self, rule: InvalidRule, text: str) -> str:
        """Replace a result of `get_invalid_rule` by `text`, and return the id for `undo_repair`."""
        if rule != self.get_invalid_rule():
            raise WeakError(f"{rule['path']} or its error has changed. Reload the page.")
        file = TextFile(Path(rule["path"]))
        before = "".join(file.lines)
        lines = [line.rstrip("\r\n") + file.newline for line in split_lines(text)]
        file.lines[_to_slice(rule["line"])] = lines
        file.save()
        self._edits[undo_id := uuid4().hex] = FileEdit(file.path, before, "".join(file.lines))
        self._watcher.request_refresh(force_reload=True)
        return undo_id

    def undo_repair(self, undo_id: str) -> None:
        if undo_id not in self._edits:
            raise WeakError("The server no longer has this edit. Reverse it in an editor.")
        self._edits[undo_id].invert().write()
        del self._edits[undo_id]
        self._watcher.request_refresh()


def _to_slice(line: int | None) -> slice:
    """Return the slice of the 1-based `line`, or of all lines for None."""
    return slice(line - 1, line) if line else slice(None)
