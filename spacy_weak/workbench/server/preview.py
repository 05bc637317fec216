"""Computes the effect of an unsaved rule edit, one time slice at a time."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf
from time import monotonic, thread_time
from typing import Any

import numpy as np
from spacy.tokens import Doc

from ...analysis.aggregation_result import AggregationResult
from ...analysis.lf_statistics import ALL
from ...analysis.source_scores import compute_aggregate_f1, score_sources
from ...errors import WeakError, format_suggestion
from ...matcher.patterns import NESTED_REPEAT_HINT
from ...models.estimator import Estimator
from ...scorer import MatchType, match_votes
from ...tokens.votes import Vote, Votes
from ...util.arrays import Bools, Ints
from ..editors.entry_files import EntryFile
from ..editors.rule_files import Rule, RuleFile
from ..responses import ExampleCheck, LabelChange, MatchView, PreviewResult, PreviewScores
from .corpus import LiveCorpus
from .rule_search import (
    EtfFinder,
    RuleFinder,
    VoteDifference,
    make_entry_finder,
    prefilter_for_entry,
    render_sentence_etf,
)
from .snapshot import Snapshot

_MAX_REFIT_TOKENS = 30_000  # on a corpus up to this size, the preview refits the label model
_TIME_SLICE_SECONDS = 0.1
_MAX_SLICE_TOKENS = 40_000  # a slice also ends once the matching documents have this many tokens
_BATCH_TOKENS = 5_000
_SEARCH_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_TOKEN = 3.0, 2e-4  # the larger limit applies
_MAX_ROWS, _CONTEXT_TOKENS, _MAX_QUOTED_TOKENS = 12, 8, 14
_CHANGE_TYPES = {
    MatchType.SPURIOUS: "added",
    MatchType.MISSED: "removed",
    MatchType.WRONG: "changed",
}


class RulePreview:
    """The replacement of `old` by `new`; either may be None. `file` has the unsaved edit."""

    def __init__(
        self, snapshot: Snapshot, rule_file: RuleFile, old: Rule | None, new: Rule | None
    ) -> None:
        self.snapshot, self.corpus = snapshot, snapshot.corpus
        self.rule = new = new and rule_file.normalize_rule(new)
        if not (new or old):
            raise WeakError("The rule is empty.")
        self._rule_file = rule_file
        self._old_source: Any = self.corpus.sources[rule_file.source]
        self._finders: list[RuleFinder] = []  # that of `new` is first
        self._etf_finder: EtfFinder | None = None
        self._groups: set[str] = set()
        masks = []
        if new and isinstance(rule_file, EntryFile):
            self._validate_labels([new.label])
            if rule_file.rule_type != "examples":
                masks.append(self._add_finder(new, self._old_source))
        self.file = rule_file.prepare_edit(old, new)
        try:
            self.source = rule_file.load_source(self.corpus.nlp, self.file)
        except WeakError:
            # Another invalid rule must not prevent the repair of this one.
            is_validated = not new or masks
            if not (old and is_validated) or rule_file.is_loadable(self.corpus.nlp):
                raise
            self.source = self._old_source
        self._is_etf = rule_file.rule_type == "etf"
        if rule_file.rule_type == "examples":
            difference = VoteDifference(self.source)
            self._finders += [difference.find_added, difference.find_removed]
            self._groups = {self.source.name, *self.source.exclude}
            masks.append(np.ones(len(self.corpus.docs), dtype=bool))
        elif new and self._is_etf:
            masks.append(self._add_finder(new, self.source))
        if old and rule_file.rule_type != "examples":
            with suppress(WeakError):  # an invalid rule has no matches
                masks.append(self._add_finder(old, self._old_source))
        self._can_time_out = new is not None and (
            rule_file.rule_type in ("regex", "tokens", "etf")
            or (rule_file.rule_type == "words" and new.pattern[0] == "[")
        )
        self._groups |= {*self.source.reads, *self._old_source.reads}
        doc_indices = np.flatnonzero(np.any(masks, axis=0))
        self._pending = deque(self.corpus.split_batches(doc_indices, _BATCH_TOKENS))
        self._batch_count = len(self._pending)
        self._searched_tokens, self._search_seconds = 0, 0.0
        self._match_count = self._doc_count = 0
        self._examples: list[MatchView] = []
        self._dev_matches: dict[int, Sequence[Vote]] = {}
        self._changes: Counter[tuple[str, str, str | None, str | None]] = Counter()
        self._scores: PreviewScores | None = None

    def _add_finder(self, rule: Rule, source: Any) -> Bools:
        """Append the finder of `rule`, and mask the documents in which it can match."""
        if isinstance(self._rule_file, EntryFile):
            self._finders.append(make_entry_finder(self._rule_file, rule, self.corpus))
            return prefilter_for_entry(source, rule, self.snapshot.texts)
        self._finders.append(finder := EtfFinder(source, rule.id))
        if rule is self.rule:
            self._validate_labels(finder.labels)
            self._etf_finder = finder
        return finder.prefilter_docs(self.snapshot.texts, self.corpus.votes)

    def _validate_labels(self, labels: list[str]) -> None:
        file, known = self._rule_file, self.snapshot.estimator.scheme.vote_labels
        for label in labels:
            if label in known or label in self._old_source.label_map:
                continue
            if file.label:
                raise WeakError(
                    f"The config gives every entry of {file.path} the label {label!r}, which is "
                    f"not among the labels ({', '.join(self.snapshot.estimator.labels)}). "
                    f"Change the `label` of {file.source!r}, or use another source."
                )
            raise WeakError(f"{label!r} is not among the labels. {format_suggestion(label, known)}")

    @cached_property
    def _example_checks(self) -> list[ExampleCheck]:
        return self._etf_finder.check_examples(self.corpus) if self._etf_finder else []

    def advance(self) -> PreviewResult:
        """Run one time slice, and return the result so far."""
        if self._pending:
            refits = self.corpus.votes.n_tokens <= _MAX_REFIT_TOKENS
            doc_indices = self._search_docs(to_end=refits)
            estimator = self.snapshot.estimator
            if refits:
                doc_indices = np.arange(len(self.corpus.docs))
                estimator = self.snapshot.fit_estimator(self._apply_edit(self.corpus))
            if len(doc_indices := doc_indices[doc_indices < self.snapshot.texts.corpus_size]):
                self._count_changes(self.corpus.select_docs(doc_indices), estimator)
            if not self._pending:
                self._scores = self._compute_scores(estimator)
        totals = dict.fromkeys(_CHANGE_TYPES.values(), 0)
        for (change_type, *_), count in self._changes.items():
            totals[change_type] += count
        return PreviewResult(
            is_done=not self._pending,
            progress=1 - len(self._pending) / self._batch_count,
            match_count=self._match_count,
            doc_count=self._doc_count,
            examples=self._examples,
            totals=totals,
            changes=[
                LabelChange(
                    change_type=change_type, text=text, old_label=old, new_label=new, count=count
                )
                for (change_type, text, old, new), count in self._changes.most_common(_MAX_ROWS)
            ],
            scores=self._scores,
            example_checks=self._example_checks,
        )

    def finish_search(self) -> None:
        """Raise WeakError if the rule times out on any of the remaining documents."""
        if self._can_time_out:
            self._search_docs(to_end=True)

    def _search_docs(self, to_end: bool) -> Ints:
        """Return the indices of the next documents in which the old or the new rule matches."""
        deadline, matching, token_count = monotonic() + _TIME_SLICE_SECONDS, set(), 0
        while self._pending and (
            to_end or (monotonic() < deadline and token_count < _MAX_SLICE_TOKENS)
        ):
            batch = self._pending.popleft()
            with self.corpus.attach_votes(batch, self._groups) as docs:
                for finder in list(self._finders):
                    is_first = finder is self._finders[0]
                    try:
                        results = list(self._run_finder(finder, batch.tolist(), docs))
                    except WeakError:
                        if is_first and self.rule:
                            raise
                        self._finders.remove(finder)  # the edit may repair a rule that fails
                        continue
                    for doc_index, matches in results:
                        matching.add(doc_index)
                        token_count += len(self.corpus.docs[doc_index])
                        if is_first:
                            self._record_matches(doc_index, sorted(set(matches)))
            self._searched_tokens += int(self.corpus.votes.lengths[batch].sum())
        return np.array(sorted(matching), dtype=int)

    def _run_finder(
        self, finder: RuleFinder, doc_indices: list[int], docs: list[Doc]
    ) -> Iterator[tuple[int, Sequence[Vote]]]:
        cpu_start, clock_start = thread_time(), monotonic()
        token_count = self._searched_tokens + sum(map(len, docs))
        timeout = max(_SEARCH_TIMEOUT_SECONDS, _TIMEOUT_SECONDS_PER_TOKEN * token_count)
        remaining = timeout - self._search_seconds if self._can_time_out else inf
        for doc_index, matches in zip(doc_indices, finder(docs), strict=True):
            if matches:
                yield doc_index, matches
            if monotonic() - clock_start > remaining and thread_time() - cpu_start > remaining:
                raise WeakError(f"The rule is too slow for this corpus. {NESTED_REPEAT_HINT}")
        self._search_seconds += thread_time() - cpu_start

    def _record_matches(self, doc_index: int, matches: Sequence[Vote]) -> None:
        texts = self.snapshot.texts
        if doc_index in self.snapshot.dev_gold:
            self._dev_matches[doc_index] = matches
        if doc_index >= texts.corpus_size:
            return
        self._match_count += len(matches)
        self._doc_count += 1
        doc = texts.docs[doc_index]
        self._examples += [
            MatchView(
                key=texts.keys[doc_index],
                start=start,
                label=label,
                before=doc[max(start - _CONTEXT_TOKENS, 0) : start].text_with_ws,
                match=_quote_tokens(doc, start, end),
                after=doc[end - 1].whitespace_ + doc[end : end + _CONTEXT_TOKENS].text,
                etf=render_sentence_etf(self.source, doc, start) if self._is_etf else "",
            )
            for start, end, label in matches[: min(2, _MAX_ROWS - len(self._examples))]
        ]

    def _apply_edit(self, corpus: LiveCorpus) -> LiveCorpus:
        return corpus.replace_sources({self.source.name: self.source}, skip_remote=True)

    def _read_edited_votes(self, corpus: LiveCorpus) -> Votes:
        """Return the votes after the edit, on the instances before it, to keep them comparable."""
        votes = self._apply_edit(corpus).read_votes(self.snapshot.aggregator)
        return replace(votes, instances=corpus.read_votes(self.snapshot.aggregator).instances)

    def _count_changes(self, corpus: LiveCorpus, estimator: Estimator) -> None:
        before = AggregationResult(
            self.snapshot.estimator, corpus.read_votes(self.snapshot.aggregator)
        )
        after = AggregationResult(estimator, self._read_edited_votes(corpus))
        old, new = (result.to_scoring_votes(result.aggregate()) for result in (before, after))
        table = match_votes(new, old, estimator.scheme.labels).to_table()
        labels = [*estimator.scheme.labels, None]
        rows = np.column_stack(table)[table.match_type != MatchType.RIGHT]
        for global_start, global_end, old_label, new_label, match_type in rows:
            instance = old.offsets.searchsorted(global_start, "right") - 1
            offset, length = old.offsets[instance], before.votes.lengths[instance]
            bounds = estimator.task.to_token_bounds(
                global_start - offset, global_end - offset, length
            )
            start, end = before.start[instance] + np.array(bounds)
            text = _quote_tokens(corpus.docs[before.doc[instance]], start, end)
            self._changes[
                _CHANGE_TYPES[match_type], text, labels[old_label], labels[new_label]
            ] += 1

    def _compute_scores(self, estimator: Estimator) -> PreviewScores | None:
        if not (evaluation := self.snapshot.analysis.source_scores):
            return None
        doc_indices = list(self.snapshot.dev_gold)
        votes = self._read_edited_votes(self.corpus.select_docs(np.array(doc_indices)))
        result = AggregationResult(estimator, votes)
        rule_votes = votes.replace_with_source(
            "rule", [self._dev_matches.get(i, ()) for i in doc_indices]
        )
        rule_votes = result.to_scoring_votes(estimator.task.assign_votes(rule_votes))
        scores = score_sources(rule_votes, evaluation.reference, estimator.scheme, {})["rule", ALL]
        is_veto = scores["entity"]["f1"] is None
        return PreviewScores(
            match_count=sum(map(len, self._dev_matches.values())),
            precision=scores["token" if is_veto else "entity"]["precision"],
            recall=scores["entity"]["recall"],
            f1_before=self.snapshot.summary["gold"]["model"]["entity"]["f1"],
            f1_after=compute_aggregate_f1(result, evaluation.reference),
        )


def _quote_tokens(doc: Doc, start: int, end: int) -> str:
    limit = start + _MAX_QUOTED_TOKENS
    return doc[start : min(end, limit)].text[:300] + (" …" if end > limit else "")
