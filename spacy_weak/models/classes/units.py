"""Converts votes on spans to votes on instances, the spans that `units` selects."""

from dataclasses import replace

import numpy as np

from ...tokens.votes import Votes
from ...util.arrays import expand_ranges, find_overlapping_pairs, lookup_sorted


def assign_votes_to_units(votes: Votes) -> Votes:
    """Return the votes with one document for each instance; unchanged if `units` is None.

    A vote with the exact span of an instance counts only for that instance. Any other vote counts
    for each instance that it overlaps.
    """
    if votes.instances is None:
        return votes
    unit_doc, unit_start, unit_end = votes.instances.T
    votes = votes.select_votes(np.lexsort((votes.start, votes.doc)))
    unit_global_start, global_start = (
        votes.offsets[unit_doc] + unit_start,
        votes.offsets[votes.doc] + votes.start,
    )
    unit_length, length = unit_end - unit_start, votes.end - votes.start
    unit, vote = find_overlapping_pairs(
        unit_global_start, unit_global_start + unit_length, global_start, global_start + length
    )
    width = int(votes.lengths.max(initial=0)) + 1
    exact_unit = lookup_sorted(
        unit_global_start * width + unit_length, global_start * width + length
    )[vote]
    pairs = ((exact_unit == unit) | (exact_unit == len(unit_global_start))).nonzero()[0]
    pairs = pairs[unit[pairs].argsort(kind="stable")]
    unit = unit[pairs].astype(np.int32)
    tokens = (
        expand_ranges(unit_global_start, unit_global_start + unit_length)[1]
        if len(votes.words)
        else unit[:0]
    )
    return replace(
        votes.select_votes(vote[pairs]),
        doc=unit,
        start=np.zeros_like(unit),
        end=unit_length[unit],
        lengths=unit_length.astype(np.int64),
        applied_mask=votes.applied_mask[unit_doc],
        instances=None,
        words=votes.words[tokens],
    )
