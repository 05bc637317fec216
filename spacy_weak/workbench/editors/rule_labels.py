"""Counts and renames a label in rule files."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path

from ...corpus.annotation import normalize_label
from ...errors import WeakError
from ...tokens.labels import VETO
from ...util.files import get_file_type
from .entry_files import EntryFile
from .file_edits import FileEdit
from .json_text import KeyPath, rename_json_strings
from .rule_files import RuleFile
from .text_files import TextFile

_GROUP_NAME = re.compile(r"\(\?P?<(\w+)>")


def count_rule_labels(file: RuleFile, label_map: Mapping[str, str | None]) -> Counter[str]:
    """Return the number of rules that vote for or against each label, after `label_map`."""
    labels = (
        label_map.get(label, label)
        for rule in file.list_rules()
        for label in ([rule.label] if rule.label else set(_GROUP_NAME.findall(rule.pattern)))
    )
    return Counter(label.removeprefix(VETO) for label in labels if label)


def can_rename_rules(file: RuleFile, new: str) -> bool:
    """Return True if the rules of `file` can get the label `new` without a label map."""
    if file.rule_type == "etf":
        return new.isidentifier() and not new.startswith("_")
    return bool(file.label) or file.is_editable


def rename_etf_label(text: str, old: str, new: str, renames_groups: bool) -> str:
    """Rename `old` in the GAZ_ tags of a pattern file, and optionally in its named groups.

    An entity tag such as <PERSON> comes from the base model, so it keeps its name.
    """
    contexts = [("GAZ_", r"\b")] if new.isidentifier() else []
    if renames_groups:
        contexts += [(r"\(\?P?<", ">"), (r"\(\?P=|\]\(", r"\)"), (r"\[\[\[\s*", r"\s*\]\]\]")]
    for prefix, suffix in contexts:
        text = re.sub(f"({prefix}){re.escape(old)}(?={suffix})", lambda x: x[1] + new, text)
    return text


def rename_entry_labels(file: EntryFile, names: Mapping[str, str]) -> FileEdit:
    """Return the edit that replaces each rule's label by its value in `names`."""

    def rename_string(path: KeyPath, text: str, is_key: bool) -> str:
        is_label = not is_key and len(path) == 1 and str(path[0]).lower() == "label"
        return names.get(normalize_label(text), text) if is_label else text

    text_file = TextFile(file.path)
    before = "".join(text_file.lines)
    if get_file_type(file.path) in ("jsonl", "ndjson"):
        after = "".join(rename_json_strings(line, rename_string) for line in text_file.lines)
    else:
        delimiter, _, _, column_index = file.detect_columns(text_file)
        after = _rename_cells(before, delimiter, column_index, names)
    expected = [replace(x, label=names.get(x.label, x.label)) for x in file.list_rules()]
    with tempfile.TemporaryDirectory() as directory:
        (renamed := copy(file)).path = Path(directory, file.path.name)
        renamed.path.write_text(after, encoding="utf-8", newline="")
        if renamed.list_rules() != expected:
            raise WeakError(f"The page can't rename the label in {file.path}. Use an editor.")
    return FileEdit(file.path, before, after)


def _rename_cells(
    text: str, delimiter: str, column_index: int | None, names: Mapping[str, str]
) -> str:
    index = 0

    def rename_cell(match: re.Match[str]) -> str:
        nonlocal index
        cell, label = match[1], match[1].strip(' "')
        if index == column_index and normalize_label(label) in names:
            cell = cell.replace(label, names[normalize_label(label)])
        index = index + 1 if match[2] == delimiter else 0
        return cell + match[2]

    escaped = re.escape(delimiter)
    return re.sub(rf'("(?:[^"]|"")*"|[^{escaped}\r\n]*)({escaped}|\r\n?|\n|\Z)', rename_cell, text)
