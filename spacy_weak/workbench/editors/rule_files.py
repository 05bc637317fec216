"""The base class of rule files: lists their rules, and validates an edit before it is saved."""

import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.util import registry

from ...errors import WeakError
from ...pipeline.sources.examples import ExampleSource
from ...util.fingerprints import fingerprint_path
from ..responses import RuleType
from .text_files import LinePatch, TextFile

_MAX_UNDO_POSITIONS = 5  # each takes one read of the file


@dataclass(frozen=True)
class Rule:
    """One entry or pattern of a rule file."""

    pattern: str  # a phrase, a regex, token patterns as JSON, or an ETF pattern's `main`
    label: str = ""
    outer: str = ""  # this and the following fields are for ETF
    on: str = "etf"
    id: int | None = None
    scope: str = "sentence"
    case_sensitive: bool = False
    examples: tuple[str, ...] = ()
    counter_examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class SavedEdit:
    """The replacement of `old` by `new`. `patch` also has their comments and other columns."""

    old: Rule | None
    new: Rule | None
    patch: LinePatch


class RuleFile(ABC):
    """One file of one source. `label` is set if the config fixes the label of all its entries."""

    def __init__(
        self,
        source: str,
        rule_type: RuleType,
        path: Path,
        label: str | None,
        settings: dict[str, Any],
    ) -> None:
        self.source, self.rule_type, self.path, self.label = source, rule_type, path, label
        self.settings = settings
        self._cached_rules: tuple[str, list[Rule]] = "", []

    @property
    def name(self) -> str:
        return f"{self.source}:{self.path.as_posix()}"

    @property
    def is_editable(self) -> bool:
        return self.path.suffix.lower() not in (".gz", ".json")

    def list_rules(self) -> list[Rule]:
        """Return the rules in file order. They are cached until the file changes."""
        if self._cached_rules[0] != (fingerprint := fingerprint_path(self.path)):
            rules = self._read_rules(self.path) if self.path.exists() else ()
            self._cached_rules = fingerprint, [rule for rule, _ in rules]
        return self._cached_rules[1]

    @abstractmethod
    def normalize_rule(self, rule: Rule) -> Rule:
        """Return `rule` as it would be read back from this file."""

    @abstractmethod
    def _read_rules(self, path: Path) -> Iterator[tuple[Rule, int]]:
        """Yield each rule with the index that `_write_rule` takes."""

    @abstractmethod
    def _write_rule(self, file: TextFile, index: int | None, rule: Rule | None) -> None:
        """Replace the rule at `index`. Append if `index` is None, and delete if `rule` is None."""

    def prepare_edit(self, old: Rule | None, new: Rule | None) -> TextFile:
        """Return the unsaved file with `old` replaced by `new`."""
        file, expected = TextFile(self.path), self._count_edited_rules(old, new)
        if new and new != old and expected[new] > 1:
            raise WeakError(f"{self.path} has this rule already.")
        index = next(i for rule, i in self._read_rules(self.path) if rule == old) if old else None
        self._write_rule(file, index, new)
        if self._count_rules(file) != expected:
            raise WeakError(f"{self.path} can't hold this rule as it is written.")
        return file

    def prepare_undo(self, edit: SavedEdit) -> TextFile:
        """Return the unsaved file with `edit` reverted, and all later changes preserved."""
        file, expected = TextFile(self.path), self._count_edited_rules(edit.new, edit.old)
        if edit.old and not edit.new and self._has_id(edit.old):
            raise WeakError(f"Another pattern in {self.path} now has the id {edit.old.id}.")
        lines, bare_lines, patch = file.lines, file.list_bare_lines(), edit.patch
        size = len(patch.added)
        starts = [
            start
            for start in range(len(lines) - size + 1)
            if tuple(bare_lines[start : start + size]) == patch.added
        ]
        starts.sort(key=lambda start: abs(start - patch.start))
        for start in starts[:_MAX_UNDO_POSITIONS]:
            file.lines = lines[:start]
            for line in patch.removed:
                file.append(line)
            file.lines += lines[start + size :]
            with suppress(WeakError):
                if self._count_rules(file) == expected:
                    return file
        raise WeakError(f"The lines of this rule have changed in {self.path} since the edit.")

    def load_source(self, nlp: Language, file: TextFile) -> Any:
        """Return the source, with the unsaved `file` in place of this file."""
        with self._write_temporary_copy(file) as path:
            paths = _replace_path(self.settings["path"], self.path, str(path))
            return make_source(nlp, self.source, self.settings | {"path": paths})

    def is_loadable(self, nlp: Language) -> bool:
        """Return True if the source accepts its files as they are on disk."""
        with suppress(WeakError):
            self.load_source(nlp, TextFile(self.path))
            return True
        return False

    def _has_id(self, rule: Rule) -> bool:
        return rule.id is not None and any(x.id == rule.id for x in self.list_rules())

    def _count_edited_rules(self, old: Rule | None, new: Rule | None) -> Counter[Rule]:
        """Return the rules that the file must have once `old` is replaced by `new`."""
        if not self.is_editable:
            raise WeakError(f"The page can't edit {self.path}. Use an editor, or a .jsonl file.")
        counts = Counter(self.list_rules())
        if old and old not in counts:
            raise WeakError(f"This rule has changed in {self.path}. Pick it from the list again.")
        return counts + Counter([new] if new else []) - Counter([old] if old else [])

    def _count_rules(self, file: TextFile) -> Counter[Rule]:
        with self._write_temporary_copy(file) as path:
            return Counter(rule for rule, _ in self._read_rules(path))

    @contextmanager
    def _write_temporary_copy(self, file: TextFile) -> Iterator[Path]:
        """Yield the path of a copy of `file`. An error in the block names the original's path."""
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, self.path.name)).write_bytes(file.to_bytes())
            try:
                yield path
            except WeakError as error:
                raise WeakError(str(error).replace(str(path), str(self.path))) from None


def _replace_path(paths: Any, old: Path, new: str) -> Any:
    if isinstance(paths, dict):
        return {label: _replace_path(value, old, new) for label, value in paths.items()}
    if isinstance(paths, list):
        return [_replace_path(value, old, new) for value in paths]
    return new if Path(paths) == old else paths


def make_source(nlp: Language, name: str, settings: dict[str, Any] | None) -> Any:
    """Create a copy of the source `name`, initialized from `settings`, or empty if it is None."""
    config = dict(nlp.config.interpolate()["components"][name])
    source: Any = nlp.create_pipe(config.pop("factory"), name, config=config)
    if isinstance(source, ExampleSource):  # loading an encoder takes seconds
        original: Any = nlp.get_pipe(name)
        source.embeddings = original.embeddings
    if settings is not None:
        source.initialize(**registry.resolve({"settings": settings})["settings"])
    return source
