"""Regions, their items and the items' facets, which the document filters select.

A region is a text to classify, or a token range in which votes, predictions and gold overlap. An
item is one unit of a statistic: a vote, a prediction, an instance, or a row of the comparison with
gold or with the end model. A query lists facets by item type. A region passes if, for each type,
one item has all those facets. The query's matches are those items of its first type.
static/spans.js implements the same selection for the report.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..analysis.lf_statistics import VoteOverlaps, match_source_votes
from ..scorer import Matches, MatchType, match_votes
from ..tokens.labels import MISSING_LABEL
from ..tokens.votes import Vote, Votes
from ..util.arrays import Bools, Ints, find_unique
from .responses import ItemType

_UNCERTAIN_BELOW_SCORE = 0.6

type SpansByDoc = Sequence[Sequence[Vote] | None]  # None for a document without annotation
type FacetQuery = Mapping[ItemType, Sequence[str]]


@dataclass(frozen=True)
class Items:
    """The items of one type. `start` and `end` are token offsets in the document."""

    region: Ints
    start: Ints
    end: Ints
    facets: Mapping[str, Bools]

    def compute_mask(self, facets: Sequence[str]) -> Bools:
        """Mask the items that have all of `facets`."""
        mask = np.ones(len(self.region), dtype=bool)
        return reduce(np.logical_and, (self.facets.get(facet, ~mask) for facet in facets), mask)


class Regions:
    """The regions of a batch. `doc`, `start` and `end` have shape (region_count,).

    `overlaps` must be computed from `votes`. Each region has an item for its instance.
    """

    def __init__(
        self,
        overlaps: VoteOverlaps,
        votes: Votes,
        gold: SpansByDoc = (),
        end_model: SpansByDoc = (),
    ) -> None:
        result = overlaps.result
        sorted_votes, predictions = result.sorted_votes, result.predictions
        task, labels = result.estimator.task, sorted_votes.scheme.labels
        offsets = sorted_votes.votes.offsets
        references: dict[ItemType, SpansByDoc] = {"gold": gold, "end_model": end_model}
        matches = {
            item_type: match_votes(
                overlaps.aggregate,
                result.to_scoring_votes(task.assign_votes(_to_reference_votes(votes, spans))),
                labels,
            )
            for item_type, spans in references.items()
            if spans
        }
        start, end = task.to_scoring_bounds(predictions.start, predictions.end)
        ranges: dict[ItemType, tuple[Ints, Ints]] = {
            "vote": (sorted_votes.global_start, sorted_votes.global_end),
            "prediction": (offsets[predictions.doc] + start, offsets[predictions.doc] + end),
        }
        is_undecided = ~predictions.accepted
        is_uncertain = is_undecided | (predictions.score < _UNCERTAIN_BELOW_SCORE)
        facets: dict[ItemType, dict[str, Bools]] = {
            "vote": _make_vote_facets(overlaps, matches.get("gold")),
            "prediction": {
                "accepted": predictions.accepted,
                "undecided": is_undecided,
                "uncertain": is_uncertain & result.voted[predictions.doc],
                **_make_name_facets("label", labels, np.where(is_undecided, -1, predictions.label)),
            },
        }
        for item_type, match in matches.items():
            table, names = match.to_table(), match.references.labels
            ranges[item_type] = table.start, table.end
            facets[item_type] = {
                "mistake": table.match_type != MatchType.RIGHT,
                **{x.name.lower(): table.match_type == x for x in MatchType},
                **_make_name_facets("truth", names, table.gold_label),
                **_make_name_facets("label", names, table.predicted_label),
            }

        def to_token_bounds(instance: Ints, start: Ints, end: Ints) -> tuple[Ints, Ints]:
            offset, lengths = offsets[instance], result.votes.lengths[instance]
            start, end = task.to_token_bounds(start - offset, end - offset, lengths)
            return result.start[instance] + start, result.start[instance] + end

        instance, global_start, global_end = _merge_ranges(list(ranges.values()), offsets)
        self._instance, self.doc = instance, result.doc[instance]
        self.start, self.end = to_token_bounds(instance, global_start, global_end)
        self.items: dict[ItemType, Items] = {}
        for item_type, (start, end) in ranges.items():
            region = global_start.searchsorted(start, "right") - 1
            self.items[item_type] = Items(
                region, *to_token_bounds(instance[region], start, end), facets[item_type]
            )
        self.items["instance"] = Items(
            np.arange(len(instance)),
            *to_token_bounds(instance, offsets[instance], offsets[instance + 1]),
            {"unvoted": ~result.voted[instance]},
        )

    def find_matches(self, query: FacetQuery) -> tuple[Ints, Ints]:
        """Return the document index and first token of each match of the non-empty `query`."""
        if not query.keys() <= self.items.keys():
            return self.doc[:0], self.start[:0]
        masks = {name: self.items[name].compute_mask(facets) for name, facets in query.items()}
        regions = reduce(
            np.intersect1d, (self.items[name].region[mask] for name, mask in masks.items())
        )
        item_type = next(iter(query))
        items = self.items[item_type]
        rows = np.flatnonzero(masks[item_type] & np.isin(items.region, regions))
        if item_type == "instance":  # counts once, however many regions it has
            rows = rows[np.unique(self._instance[rows], return_index=True)[1]]
        return self.doc[items.region[rows]], items.start[rows]


def _make_name_facets(prefix: str, names: Sequence[str], indices: Ints) -> dict[str, Bools]:
    """Return the facet "PREFIX:NAME" for each name in use. An index of -1 means no name."""
    used_indices = find_unique(indices[indices >= 0]).tolist()
    return {f"{prefix}:{names[index]}": indices == index for index in used_indices}


def _make_vote_facets(overlaps: VoteOverlaps, gold: Matches | None) -> dict[str, Bools]:
    sorted_votes = overlaps.result.sorted_votes
    votes, is_positive = sorted_votes.votes, sorted_votes.positive
    facets = {
        **_make_name_facets("source", votes.sources, votes.source),
        **_make_name_facets("label", votes.labels, votes.label),
        "positive": is_positive,
        "won": overlaps.accepted,
        "lost": ~overlaps.accepted,
        "alone": overlaps.is_alone,
        "conflict": overlaps.is_contradicted,
    }
    if gold is None:
        return facets
    matches, is_correct = match_source_votes(sorted_votes, gold.references)
    is_mistake = matches.is_scored & ~is_correct
    overlaps_gold = np.bincount(matches.prediction, minlength=len(is_positive)) > 0
    return facets | {
        "right": matches.is_scored & is_correct,
        "mistake": is_mistake,
        "wrong": is_mistake & overlaps_gold,
        "spurious": is_mistake & ~overlaps_gold,
    }


def _to_reference_votes(votes: Votes, references: SpansByDoc) -> Votes:
    """Encode `references` as the votes of one source. None becomes a missing annotation."""
    pairs = zip(references, votes.lengths.tolist(), strict=True)
    return votes.replace_with_source(
        "reference", [[(0, n, MISSING_LABEL)] if x is None else x for x, n in pairs]
    )


def _merge_ranges(ranges: list[tuple[Ints, Ints]], offsets: Ints) -> tuple[Ints, Ints, Ints]:
    """Merge overlapping ranges, and add an empty range to each instance without one.

    Returns the instance index, start and end of each range, sorted.
    """
    start, end = map(np.concatenate, zip(*ranges, strict=True))
    is_nonempty: Bools = start < end
    start, end = start[is_nonempty], end[is_nonempty]
    instance = offsets.searchsorted(start, "right") - 1
    without_range = np.flatnonzero(np.bincount(instance, minlength=len(offsets) - 1) == 0)
    instance = np.concatenate([instance, without_range])
    start, end = (np.concatenate([column, offsets[without_range]]) for column in (start, end))
    order = (start + instance).argsort(kind="stable")  # an empty instance precedes the next one
    start, max_end = start[order], np.maximum.accumulate(end[order])
    starts_group = np.ones(len(start), dtype=bool)
    starts_group[1:] = start[1:] >= max_end[:-1]
    return instance[order][starts_group], start[starts_group], max_end[np.roll(starts_group, -1)]
