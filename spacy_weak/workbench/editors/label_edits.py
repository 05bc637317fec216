"""Adds, renames or removes a label in a labeller config, its rule files and the gold."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...corpus.annotation import normalize_label
from ...errors import WeakError, validate_choice
from ...pipeline.aggregator import Aggregator
from ...tokens.labels import VETO, validate_new_label
from .config_files import ConfigFile
from .entry_files import EntryFile
from .file_edits import FileEdit, read_text
from .gold_labels import GoldLabels
from .json_text import KeyPath
from .rule_files import RuleFile
from .rule_labels import can_rename_rules, count_rule_labels, rename_entry_labels, rename_etf_label

_LABEL_SETTINGS = ("label", "default_label", "positive", "negative", "neutral")
_AGGREGATOR_LISTS = ("labels", "label_groups", "exclusive_labels")


@dataclass(frozen=True)
class LabelEditor:
    """Each method changes `config` in memory. None writes a file."""

    config: ConfigFile
    aggregator: Aggregator
    rule_files: Sequence[RuleFile]
    gold: GoldLabels
    voted_labels: Mapping[str, Collection[str]]  # by source, on the corpus

    def validate_new_label(self, label: str, old: str | None = None) -> str:
        """Return `label` in its normalized form. It may differ from `old` in case alone."""
        label = normalize_label(label)
        names = (*self.aggregator.labels, *self.aggregator.estimator.scheme.groups)
        validate_new_label(label, (name for name in names if name != old or name == label))
        return label

    def count_uses(self, label: str) -> Counter[Path]:
        """Return the number of gold annotations or rules with `label` in each file."""
        counts = self.gold.count_label(label)
        for file in self.rule_files:
            counts[file.path] += count_rule_labels(file, self._get_label_map(file.source))[label]
        return +counts

    def _get_label_map(self, source: str) -> dict[str, str | None]:
        return self.aggregator.nlp.config.interpolate()["components"][source].get("label_map", {})

    def add_label(self, label: str) -> None:
        self.config.insert_item(("components", self.aggregator.name, "labels"), label)

    def remove_label(self, label: str) -> list[str]:
        """Remove an unused label. Return the sources whose label map now drops it."""
        validate_choice("The label", label, self.aggregator.labels)
        if len(self.aggregator.labels) == 1:
            raise WeakError(f"{label} is the only label. Rename it, or add another first.")
        if counts := self.count_uses(label):
            raise WeakError(
                f"{label} is in use: {format_counts(counts)}. Delete or relabel those first."
            )
        if sources := [x.source for x in self.rule_files if x.label in (label, VETO + label)]:
            raise WeakError(f"The source {sources[0]!r} is for {label}. Remove it first.")
        for name in self._list_aggregators():
            self.config.remove_value(("components", name, "prior", label))
            for key in _AGGREGATOR_LISTS:
                for path, text in reversed([*self.config.iter_strings(("components", name, key))]):
                    if text == label:
                        self.config.remove_item(path[:-1], label)
        names = dict.fromkeys([label, VETO + label])
        for source in self.voted_labels:
            for key, value in self._get_label_map(source).items():
                if value in names:
                    self.config.set_value(("components", source, "label_map", key), None)
        return [source for source in self.voted_labels if self._extend_label_map(source, names)]

    def rename_label(self, old: str, new: str) -> tuple[list[FileEdit], list[str]]:
        """Return the edits of the rule and gold files, and the sources that still vote `old`.

        Such a source has the label in its code, its model or a file that the page cannot edit, so
        its label map gets an entry.
        """
        validate_choice("The label", old, self.aggregator.labels)
        names = {old: new, VETO + old: VETO + new}
        aggregators, renamed = self._list_aggregators(), self._list_renamable_sources(names, new)
        edits = self.gold.rename_label(old, new) + self._rename_rules(names, old, renamed)
        has_setting = {file.source for file in self.rule_files if file.source in renamed}

        def rename_string(path: KeyPath, text: str, is_key: bool) -> str:
            if path[:2] == ("initialize", "components"):
                path = path[1:]
            if text not in names or len(path) < 3 or path[0] != "components":
                return text
            name, setting, keys = str(path[1]), path[2], [x for x in path if isinstance(x, str)]
            if name in aggregators:
                lists = (*_AGGREGATOR_LISTS, "default_label")
                is_label = setting == "prior" if is_key else setting in lists
            elif setting == "label_map":
                is_label = not is_key or self._is_derived(name)
            elif setting == "labels" and not is_key:  # selects among another source's votes
                is_label = isinstance(path[-1], int) and self._is_derived(name)
            elif name not in renamed:
                is_label = False
            elif is_key:
                has_files = any(file.source == name for file in self.rule_files)
                is_label = has_files and len(path) == 4 and setting in ("path", "entries", "labels")
            else:
                is_label = keys[-1] in _LABEL_SETTINGS
                if is_label and setting not in ("edit", "span_filter"):
                    has_setting.add(name)
            return names[text] if is_label else text

        self.config.rename_strings(rename_string)
        unchanged = (source for source in self.voted_labels if source not in has_setting)
        return edits, [source for source in unchanged if self._extend_label_map(source, names)]

    def _list_aggregators(self) -> list[str]:
        return [x for x, pipe in self.aggregator.nlp.pipeline if isinstance(pipe, Aggregator)]

    def _is_derived(self, name: str) -> bool:
        """Return True if the component `name` copies or propagates the votes of another."""
        nlp = self.aggregator.nlp
        return nlp.config["components"].get(name, {}).get("source") in nlp.pipe_names

    def _list_renamable_sources(self, names: Mapping[str, str], new: str) -> set[str]:
        """Return the sources whose own files and settings can have the new name."""
        return {
            source
            for source in self.voted_labels
            if {*names, *names.values()}.isdisjoint(self._get_label_map(source))
            and all(can_rename_rules(x, new) for x in self.rule_files if x.source == source)
        }

    def _rename_rules(
        self, names: Mapping[str, str], old: str, renamed: set[str]
    ) -> list[FileEdit]:
        edits = {}
        for file in self.rule_files:
            if not isinstance(file, EntryFile):
                before = read_text(file.path)
                after = rename_etf_label(before, old, names[old], file.source in renamed)
                edits[file.path] = FileEdit(file.path, before, after)
            elif file.source in renamed and not file.label and count_rule_labels(file, {})[old]:
                edits[file.path] = rename_entry_labels(file, names)
        return [edit for edit in edits.values() if edit.before != edit.after]

    def _extend_label_map(self, source: str, names: Mapping[str, str | None]) -> bool:
        """Map each key of `names` that `source` votes itself. Return True if there is one."""
        label_map, files = self._get_label_map(source), self.rule_files
        labels = {x.label for file in files if file.source == source for x in file.list_rules()}
        if not self._is_derived(source):
            labels.update(self.voted_labels[source])
        entries = {x: names[x] for x in names if x in labels and x not in label_map}
        for label, value in entries.items():
            self.config.set_value(("components", source, "label_map", label), value)
        return bool(entries)


def format_counts(counts: Mapping[Path, int]) -> str:
    return ", ".join(f"{count:,} in {path.as_posix()}" for path, count in counts.items())
