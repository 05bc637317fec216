"""Half-open integer intervals. An interval is any sequence that starts with (start, end)."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

type Interval = tuple[int, int]


def expand_intervals(intervals: Iterable[Sequence[Any]]) -> set[int]:
    """Return every index that one of the intervals covers."""
    return {index for start, end, *_ in intervals for index in range(start, end)}


def group_into_intervals(indices: Iterable[int]) -> list[Interval]:
    """Return the maximal runs of consecutive values among distinct `indices`, in order."""
    runs = groupby(enumerate(sorted(indices)), key=lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1] + 1) for run in (list(pairs) for _, pairs in runs)]
