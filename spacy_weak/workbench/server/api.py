"""The endpoints for the corpus and the rules. Each public method answers POST /api/NAME."""

import threading
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ...errors import WeakError, validate_choice
from ...pipeline.sources.etf_matcher import EtfMatcher
from ...util.fingerprints import fingerprint_path
from ..editors.rule_files import Rule, RuleFile, SavedEdit
from ..editors.text_files import TextFile
from ..responses import (
    DocumentPage,
    DocumentScope,
    EtfView,
    ItemType,
    PreviewResult,
    ProjectView,
    RuleFileView,
    RulePage,
    ServerStatus,
)
from . import browsing
from .preview import RulePreview
from .rule_search import count_phrase_matches, render_sentence_etf, render_text_etf
from .watcher import ProjectState, ProjectWatcher

type NonNegative = Annotated[int, Field(ge=0, lt=2**31)]
type PageSize = Annotated[int, Field(ge=1, le=200)]
type Phrases = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]

_SUGGESTION_COUNT = 40


class CorpusApi:
    """The endpoints for the project's status, statistics and documents."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher, self._lock = watcher, threading.Lock()
        self._cached_suggestions: tuple[object, list[dict[str, Any]]] = None, []

    def get_status(self) -> ServerStatus:
        # Read the activity first: an outdated state must not be reported as idle.
        activity, state = self._watcher.get_activity(), self._watcher.state
        return ServerStatus(
            activity=activity,
            error=self._watcher.error or (state.snapshot.workflow_error if state else None),
            missing_file=str(path) if (path := self._watcher.missing_rule_file) else None,
            version=state.version if state else None,
            end_model=state.end_model.get_status() if state else None,
        )

    def reload_project(self) -> None:
        self._watcher.request_refresh(force_reload=True)

    def get_summary(self, ablation: bool = False) -> dict[str, Any]:
        """Return the result of `make_summary` and a `ProjectView`, from the same version."""
        state = self._watcher.require_state()
        return {
            "summary": state.snapshot.ablation_summary if ablation else state.snapshot.summary,
            "project": ProjectView(
                version=state.version,
                directory=str(Path.cwd()),
                labeller=state.project.labeller,
                train_count=len(state.snapshot.train_gold),
                files=[_make_file_view(file, state) for file in state.rule_files],
            ),
        }

    def list_documents(
        self,
        search: str = "",
        whole_words: bool = False,
        facets: dict[ItemType, list[str]] | None = None,
        scope: DocumentScope = "corpus",
        page: NonNegative = 1,
        size: PageSize = 20,
        key: str = "",
        start: NonNegative = 0,
    ) -> DocumentPage:
        """Return a page of the matching documents, or the one document whose text hash is `key`."""
        state = self._watcher.require_state()
        texts = state.snapshot.texts
        pattern = browsing.compile_search(search, whole_words)
        query = browsing.DocumentQuery(scope, pattern, facets or {}, key, start)
        doc_indices, match_count = browsing.search_docs(state, query)
        page, page_slice = _get_page(len(doc_indices), page, size)
        return DocumentPage(
            total=len(doc_indices),
            match_count=match_count,
            corpus_size=texts.corpus_size if scope == "corpus" else len(texts.docs),
            page=page,
            docs=browsing.make_document_views(state, doc_indices[page_slice], query),
        )

    def suggest_phrases(self, extra_count: NonNegative = 0) -> list[dict[str, Any]]:
        """Return the suggestions, and `extra_count` more to replace those that the page hides."""
        state = self._watcher.require_state()
        with self._lock:
            if self._cached_suggestions[0] != (cache_key := (state.version, extra_count)):
                phrases = state.snapshot.analysis.suggest_wordings(_SUGGESTION_COUNT + extra_count)
                self._cached_suggestions = cache_key, phrases
            return self._cached_suggestions[1]

    def start_end_model(self) -> None:
        self._watcher.require_state().end_model.start()


class RulesApi:
    """The endpoints that list, preview and save rules. `file` is a `RuleFile.name`."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher, self._lock = watcher, threading.Lock()
        self._cached_preview: tuple[object, RulePreview] | None = None

    def list_rules(self, file: str, search: str, page: NonNegative, size: PageSize) -> RulePage:
        """Return a page of the rules that contain `search`, from the end of the file backwards."""
        rules, search = self._get_file(file).list_rules(), search.lower()
        matches = [x for x in reversed(rules) if search in (x.pattern + x.outer + x.label).lower()]
        page, page_slice = _get_page(len(matches), page, size)
        return RulePage(total=len(matches), page=page, rules=list(map(vars, matches[page_slice])))

    def preview_rule(self, file: str, old: Rule | None, new: Rule | None) -> PreviewResult:
        """Return the effect of replacing `old` by `new` so far. Repeat until `is_done`."""
        with self._lock:
            cache_key, preview = self._pop_preview(file, old, new)
            result = preview.advance()
            self._cached_preview = cache_key, preview
            return result

    def save_rule(self, file: str, old: Rule | None, new: Rule | None) -> dict[str, Any]:
        """Replace `old` by `new`, and return the `SavedEdit`, in which `new` is normalized."""
        with self._lock:
            _, preview = self._pop_preview(file, old, new)
            preview.finish_search()
            edit = SavedEdit(old, preview.rule, preview.file.compute_patch())
            preview.file.save()
        self._watcher.request_refresh()
        return asdict(edit)

    def undo_rule(self, file: str, edit: SavedEdit) -> None:
        """Revert a result of `save_rule`."""
        with self._lock:
            self._get_file(file).prepare_undo(edit).save()
        self._watcher.request_refresh()

    def create_rule_file(self, path: str) -> None:
        """Create the empty rule file that the labeller names as `path`, and that is missing."""
        if Path(path) != self._watcher.missing_rule_file:
            raise WeakError(f"`path` must be a missing rule file of the labeller; got {path!r}.")
        TextFile(Path(path)).save()
        self._watcher.request_refresh(force_reload=True)

    def count_matches(self, file: str, phrases: Phrases) -> list[int]:
        """Return how often each phrase would match, as an entry of the word list `file`."""
        snapshot, rule_file = self._watcher.require_state().snapshot, self._get_file(file)
        if rule_file.rule_type != "words":
            raise WeakError(f"`file` must be a word list; got {file!r}.")
        return count_phrase_matches(rule_file, phrases, snapshot.corpus, snapshot.texts)

    def get_etf(self, file: str, text: str = "", key: str = "", token: NonNegative = 0) -> EtfView:
        """Return the ETF of `text`, or else of the sentence at `token` of the document `key`."""
        snapshot = self._watcher.require_state().snapshot
        corpus = snapshot.corpus
        source = corpus.sources[self._get_file(file).source]
        if not isinstance(source, EtfMatcher):
            raise WeakError(f"`file` must be a file of ETF patterns; got {file!r}.")
        if text.strip():
            return EtfView(text=text, etf=render_text_etf(source, corpus, text))
        doc_index = snapshot.texts.get_index(key) if key else corpus.votes.lengths.nonzero()[0][0]
        with corpus.attach_votes(np.array([doc_index]), source.reads) as (doc,):
            token = min(token, len(doc) - 1)
            etf = render_sentence_etf(source, doc, token)
            return EtfView(text=doc[token].sent.text if etf else "", etf=etf)

    def _pop_preview(
        self, name: str, old: Rule | None, new: Rule | None
    ) -> tuple[object, RulePreview]:
        state, file = self._watcher.require_state(), self._get_file(name)
        cache_key = state.version, name, fingerprint_path(file.path), old, new
        cached, self._cached_preview = self._cached_preview, None
        if cached and cached[0] == cache_key:
            return cached
        return cache_key, RulePreview(state.snapshot, file, old, new)

    def _get_file(self, name: str) -> RuleFile:
        files = {file.name: file for file in self._watcher.require_state().rule_files}
        validate_choice("The file", name, files)
        return files[name]


def _get_page(item_count: int, page: int, size: int) -> tuple[int, slice]:
    """Clamp the 1-based `page` to the pages that exist, and return it with its slice."""
    page = max(min(page, -(-item_count // size)), 1)
    return page, slice((page - 1) * size, page * size)


def _make_file_view(file: RuleFile, state: ProjectState) -> RuleFileView:
    try:
        rules = file.list_rules()
    except WeakError:  # `get_status` reports the error
        rules = []
    return RuleFileView(
        name=file.name,
        source=file.source,
        path=file.path.as_posix(),
        rule_type=file.rule_type,
        label=file.label,
        labels=sorted({rule.label for rule in rules}),
        weight=state.aggregator.estimator.settings.weights.get(file.source, 1),
        rule_count=len(rules),
        is_editable=file.is_editable,
    )
