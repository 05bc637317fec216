"""The endpoints that select texts to annotate, and save their gold."""

from dataclasses import replace

import numpy as np
from pydantic import Base64Bytes
from spacy.tokens import Doc

from ...errors import WeakError, validate_choice
from ...runs.project import GOLD_VARIABLES, Split
from ...tokens.doc_utils import hash_text
from ...tokens.gold import Gold
from ..document_views import EXCERPT_TOKENS
from ..editors.gold_files import GoldEdit
from ..editors.gold_records import replace_spans
from ..editors.spreadsheet import ExportedRow, ImportedRow, format_spreadsheet, parse_spreadsheet
from ..responses import (
    DocumentView,
    GoldFileView,
    ImportResult,
    LabelledSpan,
    RecordEdit,
    SaveResult,
    TokenRange,
    UnfinishedText,
)
from . import browsing
from .api import NonNegative, PageSize
from .text_queue import TextQueue, find_missing_token, get_references
from .watcher import ProjectState, ProjectWatcher

_UNLABELLED_ROW_COUNT = 200
_MAX_UNFINISHED_TEXTS = 100
_MAX_QUOTE_LENGTH = 120
_MAX_LISTED_LINES = 20


class GoldApi:
    """The gold endpoints. `key` is a text hash, and `version` is from its `DocumentView`."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher, self._queue = watcher, TextQueue()

    def get_gold_files(self) -> dict[Split, GoldFileView]:
        state = self._watcher.require_state()
        return {split: _make_gold_file_view(state, split) for split in GOLD_VARIABLES}

    def get_queue(self, split: Split, skipped: set[str], size: PageSize) -> list[DocumentView]:
        """Return the next texts to annotate, each at its first unfinished excerpt."""
        state = self._watcher.require_state()
        keys = self._queue.select_keys(state, split, skipped, size)
        return _make_excerpts(state, {key: _find_unfinished_start(state, key) for key in keys})

    def get_excerpt(self, key: str, start: NonNegative) -> DocumentView:
        """Return the excerpt from the token `start`, as the queue would show it."""
        return _make_excerpts(self._watcher.require_state(), {key: start})[0]

    def save_spans(
        self,
        key: str,
        split: Split,
        version: str,
        spans: list[LabelledSpan],
        annotated_range: TokenRange,
    ) -> SaveResult:
        """Save `spans` as all of the text's gold spans. `annotated_range` has no other entities."""
        state = self._load_gold()
        doc, old = _get_doc(state, key), _get_gold(state, key)
        old_labels = {label for *_, label in old.to_votes(len(doc))}
        for label in {span["label"] for span in spans} - old_labels:
            validate_choice("The label", label.removeprefix("!"), state.aggregator.labels)
        votes = [(span["start"], span["end"], span["label"]) for span in spans]
        bounds = annotated_range["start"], annotated_range["end"]
        gold = replace_spans(old, votes, bounds, len(doc))
        return self._save_text(state, key, GoldEdit(doc, gold, split, version))

    def save_classes(
        self,
        key: str,
        split: Split,
        version: str,
        classes: list[str],
        toggled_label: str | None = None,
    ) -> SaveResult:
        """Save `classes`. With `toggled_label`, save only whether that label is among them."""
        state = self._load_gold()
        old = _get_gold(state, key)
        gold = _replace_classes(state, old, classes)
        if toggled_label is not None and state.aggregator.estimator.settings.multilabel:
            validate_choice("The label", toggled_label, state.aggregator.labels)
            gold = replace(old, cats={**old.cats, toggled_label: gold.cats[toggled_label]})
        return self._save_text(state, key, GoldEdit(_get_doc(state, key), gold, split, version))

    def undo_save(self, edits: list[RecordEdit]) -> None:
        """Revert all of the `edits` that a save or an import returned, or none."""
        self._watcher.require_state().gold.revert_edits(edits)
        self._watcher.request_refresh()

    def export_classes(self, split: Split) -> str:
        """Return a CSV file with the annotated texts, followed by the next texts of the queue."""
        state = self._load_gold()
        texts, golds = state.snapshot.texts, browsing.get_gold_by_index(state, split)
        queued_keys = self._queue.select_keys(state, split, (), _UNLABELLED_ROW_COUNT)
        predicted: dict[int, list[str]] = {
            i: [] for i in [*golds, *map(texts.get_index, queued_keys)]
        }
        if doc_indices := sorted(predicted):
            votes = browsing.make_batch(state, np.array(doc_indices)).result.aggregate()
            for position, label in zip(votes.doc.tolist(), votes.label.tolist(), strict=True):
                predicted[doc_indices[position]].append(votes.labels[label])
        rows = (
            ExportedRow(texts.keys[i], texts.texts[i], _get_classes(state, texts.keys[i]), labels)
            for i, labels in predicted.items()
        )
        return format_spreadsheet(rows, split)

    def import_classes(self, split: Split, name: str, content: Base64Bytes) -> ImportResult:
        """Save the rows of the CSV file `name` whose label was edited since their export.

        `split` is for new texts in a file that does not record the split of its export.
        """
        state = self._load_gold()
        aggregator, known_keys = state.aggregator, state.snapshot.texts.index_by_key
        rows = parse_spreadsheet(
            content, name, aggregator.labels, aggregator.estimator.settings.multilabel
        )
        if len(exported_splits := {row.split for row in rows if row.split}) == 1:
            (split,) = exported_splits
        edited_rows: dict[str, ImportedRow] = {}
        edits, conflicts = [], []
        for row in (row for row in rows if row.is_edited):
            # Prefer the key: a spreadsheet may have changed the text, as from "3/4" to a date.
            key = row.key if row.key in known_keys else hash_text(row.text)
            if key == hash_text(""):
                raise WeakError(f"{name}, line {row.line}: the row has a label, but no text.")
            if edited_rows.setdefault(key, row).classes != row.classes:
                raise WeakError(
                    f"{name}, line {row.line}: this text has another label on line "
                    f"{edited_rows[key].line}."
                )
        for key, row in edited_rows.items():
            version, old = state.gold.get_version(key), _get_gold(state, key)
            if (current_classes := _get_classes(state, key)) == row.classes:
                continue
            if row.is_outdated(current_classes):
                conflicts.append(str(row.line))
            doc = _get_doc(state, key) if key in known_keys else aggregator.nlp.make_doc(row.text)
            gold = _replace_classes(state, old, row.classes)
            origin = f"{name}, line {row.line}"
            edits.append(GoldEdit(doc, gold, row.split or split, version, origin))
        if conflicts:
            raise WeakError(
                f"{name}, line {', '.join(conflicts[:_MAX_LISTED_LINES])}: the gold has changed "
                f"since this file was downloaded. Delete the row to keep that gold, or clear its "
                f"`key` to overwrite it."
            )
        record_edits = state.gold.save_edits(edits)
        self._watcher.request_refresh()
        return ImportResult(
            row_count=len(rows),
            cleared_count=sum(not edit.gold.has_classes for edit in edits),
            edits=record_edits,
        )

    def _load_gold(self) -> ProjectState:
        """Return the state, with the gold as it is on disk."""
        state = self._watcher.require_state()
        state.gold.reload_changed()
        return state

    def _save_text(self, state: ProjectState, key: str, edit: GoldEdit) -> SaveResult:
        self._watcher.request_debounced_refresh()  # a poll during the save would start a refit
        with state.gold.lock:
            edits, references = state.gold.save_edits([edit]), get_references(state, key)
            entry, version = state.gold.get_entry(key), state.gold.get_version(key)
        self._watcher.request_debounced_refresh()
        spans = [LabelledSpan(start=a, end=b, label=label) for a, b, label in references or ()]
        return SaveResult(
            edits=edits,
            gold=None if references is None else spans,
            split=entry.split if entry else edit.split,
            version=version,
        )


def _make_gold_file_view(state: ProjectState, split: Split) -> GoldFileView:
    texts, indices = state.snapshot.texts, browsing.get_gold_by_index(state, split)
    unfinished = [i for i in indices if find_missing_token(state, texts.keys[i]) is not None]
    return GoldFileView(
        count=len(indices) - len(unfinished),
        unfinished_count=len(unfinished),
        unfinished=[
            UnfinishedText(
                key=texts.keys[i],
                start=_find_unfinished_start(state, texts.keys[i]),
                text=texts.texts[i][:_MAX_QUOTE_LENGTH],
            )
            for i in unfinished[:_MAX_UNFINISHED_TEXTS]
        ],
        path=state.project.get_gold_path(split).as_posix(),
        unset_variable=None if state.project.gold[split] else GOLD_VARIABLES[split],
        error=state.gold.get_format_error(split),
    )


def _find_unfinished_start(state: ProjectState, key: str) -> int:
    """Return the start of an excerpt that contains the text's first missing token."""
    token = find_missing_token(state, key) or 0
    return token if token >= EXCERPT_TOKENS else 0


def _make_excerpts(state: ProjectState, start_by_key: dict[str, int]) -> list[DocumentView]:
    views = {}
    with state.gold.lock:  # a view's gold and its version must be from the same save
        for start in set(start_by_key.values()):
            keys = (key for key, other in start_by_key.items() if other == start)
            doc_indices = np.array(sorted(map(state.snapshot.texts.get_index, keys)))
            query = browsing.DocumentQuery(start=start)
            for view in browsing.make_document_views(state, doc_indices, query):
                views[view["key"]] = view
    return [views[key] for key in start_by_key]


def _get_doc(state: ProjectState, key: str) -> Doc:
    return state.snapshot.texts.docs[state.snapshot.texts.get_index(key)]


def _get_gold(state: ProjectState, key: str) -> Gold:
    return entry.gold if (entry := state.gold.get_entry(key)) else Gold()


def _get_classes(state: ProjectState, key: str) -> list[str] | None:
    """Return the text's positive classes, or None if any class is unknown."""
    gold, estimator = _get_gold(state, key), state.aggregator.estimator
    known = gold.get_known_classes(estimator.labels, estimator.is_exclusive)
    return gold.get_positive_classes() if known.keys() >= set(estimator.labels) else None


def _replace_classes(state: ProjectState, old: Gold, classes: list[str] | None) -> Gold:
    """Return `old` with exactly `classes`, or with no class annotation for None."""
    estimator = state.aggregator.estimator
    is_multilabel = estimator.settings.multilabel
    if estimator.task.view.gold_editor != "class":
        raise WeakError(f"The task {estimator.task.name!r} does not label whole texts.")
    if classes is None:
        return replace(old, cats={}, is_exhaustive=False)
    if len(classes) != 1 and not is_multilabel:
        raise WeakError(f"`classes` must have exactly one label; got {classes}.")
    for label in classes:
        validate_choice("The label", label, estimator.labels)
    cats = dict.fromkeys(classes, 1.0)
    if is_multilabel:
        cats = {x: score for x, score in old.cats.items() if x not in estimator.labels}
        cats |= {label: float(label in classes) for label in estimator.labels}
    return replace(old, cats=cats, is_exhaustive=True)
