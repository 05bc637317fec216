"""Builds the `DocumentView` of an excerpt: its words, votes, explained candidates and gold."""

from collections.abc import Sequence

import numpy as np
from spacy.tokens import Doc

from ..analysis.aggregation_result import AggregationResult
from ..analysis.explanations import Explanation, explain_predictions
from ..analysis.lf_statistics import VoteOverlaps, compute_conflict_matrix
from ..models.estimator import Estimator
from ..tokens.doc_utils import hash_text
from ..tokens.gold import Gold
from ..tokens.posterior import REJECTED, UNDECIDED, Posterior
from ..tokens.votes import Votes
from ..util.arrays import Bools, Ints, find_overlapping_pairs
from .regions import Regions, SpansByDoc
from .responses import (
    CandidateView,
    CompetitorView,
    ContributionView,
    DocumentView,
    ItemView,
    LabelledSpan,
    RegionView,
    VoteView,
)

EXCERPT_TOKENS = 400
MAX_EXCERPT_TOKENS = 4_000  # of an excerpt that extends to all matches of a filter
_LAST_EXCERPT_RATIO = 1.2  # a document's last excerpt may exceed its size by this factor
_CONTEXT_TOKENS = 30  # around a match
_MAX_WORD_CHARACTERS = 200
_MIN_ABSTENTION_VALUE = 0.05  # abstentions that contribute less are merged into one row


class DocumentBatch:
    """Documents with the label model's result. `votes` are as the aggregator reads them."""

    def __init__(
        self,
        estimator: Estimator,
        docs: Sequence[Doc],
        votes: Votes,
        golds: Sequence[Gold | None] = (),
        end_model_spans: SpansByDoc = (),
    ) -> None:
        self.estimator, self.docs, self.votes = estimator, docs, votes
        self.end_model_spans = end_model_spans
        self.gold_spans = [
            estimator.task.get_references(gold, len(doc), estimator.labels, estimator.is_exclusive)
            if gold
            else None
            for gold, doc in zip(golds, docs, strict=False)
        ]
        self.result = AggregationResult(estimator, votes)
        overlaps = VoteOverlaps(self.result, compute_conflict_matrix(estimator))
        self.regions = Regions(overlaps, votes, self.gold_spans, end_model_spans)

    def make_views(self, starts: Sequence[int], sizes: Sequence[int]) -> list[DocumentView]:
        """Return each document's excerpt of about `sizes[i]` tokens from `starts[i]`."""
        regions, votes = self.regions, self.votes.with_labels(self.estimator.scheme.vote_labels)
        bounds = regions.doc.searchsorted(np.arange(len(self.docs) + 1))
        excerpts = [
            self._get_excerpt(slice(*bounds[index : index + 2]), start, size, len(doc))
            for index, (doc, start, size) in enumerate(zip(self.docs, starts, sizes, strict=True))
        ]
        region_views = _make_region_views(regions)
        excerpt_bounds = np.array(excerpts, dtype=int).reshape(-1, 2).T
        explanations = explain_predictions(
            self.result,
            self.docs,
            lambda posterior: self._select_candidates(posterior, *excerpt_bounds),
        )

        views = []
        for index, (doc, rows) in enumerate(zip(self.docs, votes.iter_doc_rows(), strict=True)):
            start, end = excerpts[index]
            has_default = self.votes.instances is None and not self.result.voted[index]
            views.append(
                DocumentView(
                    key=hash_text(doc),
                    id=str(doc.user_data.get("id", ""))[:_MAX_WORD_CHARACTERS],
                    length=len(doc),
                    start=start,
                    adjacent_counts=_count_adjacent_excerpts(start, end, len(doc)),
                    words=[t.text[:_MAX_WORD_CHARACTERS] + t.whitespace_ for t in doc[start:end]],
                    votes=[
                        VoteView(
                            start=a, end=b, label=votes.labels[label], source=votes.sources[source]
                        )
                        for source, a, b, label in rows
                        if a < end and start < max(b, a + 1)
                    ],
                    regions=[
                        region
                        for region in region_views[bounds[index] : bounds[index + 1]]
                        if region["start"] < max(end, 1)
                        and start < max(region["end"], region["start"] + 1)
                    ],
                    candidates=list(map(_make_candidate_view, explanations[index])),
                    default_label=self.estimator.task.default_label if has_default else None,
                    gold=_make_span_views(self.gold_spans, index),
                    end_model=_make_span_views(self.end_model_spans, index),
                )
            )
        return views

    def _get_excerpt(
        self, region_slice: slice, start: int, size: int, length: int
    ) -> tuple[int, int]:
        """Return token bounds, widened so that they cut no region of up to `size / 4` tokens."""
        start = min(start, max(length - 1, 0))
        end = length if length - start < size * _LAST_EXCERPT_RATIO else start + size
        starts, ends = self.regions.start[region_slice], self.regions.end[region_slice]
        mask = (start < ends) & (starts < end) & (ends - starts <= size / 4)
        return int(starts[mask].min(initial=start)), int(ends[mask].max(initial=end))

    def _select_candidates(
        self, posterior: Posterior, excerpt_start: Ints, excerpt_end: Ints
    ) -> Bools:
        """Select the excerpts' predictions, and the rejected candidates that overlap none."""
        is_predicted = posterior.status >= UNDECIDED
        offset = self.result.votes.offsets[posterior.doc]
        start, end = offset + posterior.start, offset + posterior.end
        is_rejected = (posterior.status == REJECTED) & self.estimator.task.view.shows_rejected
        if is_rejected.any():
            is_rejected[
                find_overlapping_pairs(start[is_predicted], end[is_predicted], start, end)[1]
            ] = False
        doc, shift = self.result.doc[posterior.doc], self.result.start[posterior.doc]
        is_visible = (excerpt_start[doc] < posterior.end + shift) & (
            posterior.start + shift < excerpt_end[doc]
        )
        return (is_predicted | is_rejected) & is_visible


def _count_adjacent_excerpts(start: int, end: int, length: int) -> tuple[int, int]:
    """Estimate the number of excerpts before the token `start`, and from the token `end` on."""
    remaining = length - end
    return (
        start and max(round(start / EXCERPT_TOKENS), 1),
        remaining and max(int(remaining / EXCERPT_TOKENS - _LAST_EXCERPT_RATIO + 2), 1),
    )


def plan_excerpt(match_tokens: Sequence[int], min_start: int = 0) -> tuple[int, int]:
    """Return the start and size of an excerpt that contains the first of the ascending
    `match_tokens`, and as many more as fit in `MAX_EXCERPT_TOKENS`."""
    start = min_start
    if match_tokens and match_tokens[0] >= start + EXCERPT_TOKENS - _CONTEXT_TOKENS:
        start = match_tokens[0] - _CONTEXT_TOKENS
    sizes = (token + _CONTEXT_TOKENS - start for token in match_tokens)
    return start, max([EXCERPT_TOKENS, *(size for size in sizes if size <= MAX_EXCERPT_TOKENS)])


def _make_region_views(regions: Regions) -> list[RegionView]:
    views = [
        RegionView(start=start, end=end, items=[])
        for start, end in zip(regions.start.tolist(), regions.end.tolist(), strict=True)
    ]
    for item_type, items in regions.items.items():
        item_views = [
            ItemView(type=item_type, start=start, end=end, facets=[])
            for start, end in zip(items.start.tolist(), items.end.tolist(), strict=True)
        ]
        for facet, mask in items.facets.items():
            for index in np.flatnonzero(mask).tolist():
                item_views[index]["facets"].append(facet)
        for region_index, item_view in zip(items.region.tolist(), item_views, strict=True):
            views[region_index]["items"].append(item_view)
    return views


def _make_span_views(spans_by_doc: SpansByDoc, doc_index: int) -> list[LabelledSpan] | None:
    if not spans_by_doc or (spans := spans_by_doc[doc_index]) is None:
        return None
    return [LabelledSpan(start=start, end=end, label=label) for start, end, label in spans]


def _make_candidate_view(explanation: Explanation) -> CandidateView:
    minor = {
        part.name: part.value
        for part in explanation.parts
        if part.role == "silent" and abs(part.value) < _MIN_ABSTENTION_VALUE
    }
    merged = minor if len(minor) > 1 else {}
    contributions = [
        ContributionView(
            name=part.name,
            polarity=part.polarity,
            value=round(part.value, 2),
            description=explanation.format_votes(part),
        )
        for part in explanation.parts
        if part.role != "unseen" and part.name not in merged
        if part.role != "model" or abs(part.value) >= 0.005
    ]
    if merged:
        contributions.append(
            ContributionView(
                name=f"{len(merged)} more sources",
                polarity="",
                value=round(sum(merged.values()), 2),
                description="silent, with little effect",
            )
        )
    return CandidateView(
        start=explanation.start,
        end=explanation.end,
        label=explanation.label,
        score=round(explanation.score, 3),
        status=explanation.status,
        sentence=explanation.sentence,
        contributions=contributions,
        total=round(explanation.total, 2),
        competitors=[
            CompetitorView(text=explanation.quote(start, end), label=label, probability=round(p, 2))
            for start, end, label, p in explanation.competitors
        ],
    )
