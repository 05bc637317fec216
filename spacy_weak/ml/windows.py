"""Overlapping windows over word pieces, in batches that need little padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from ..util.arrays import Bools, Ints

MIN_WINDOW = 16


@dataclass(frozen=True)
class Window:
    """Indices into the pieces of all texts. The core pieces, `start:end`, take their vectors from
    this window. The other pieces in `left:right` are their context."""

    left: int
    start: int
    end: int
    right: int

    def __len__(self) -> int:
        return self.right - self.left


def make_windows(lengths: Sequence[int], size: int) -> list[Window]:
    """Return windows of up to `size` pieces over texts whose piece counts are `lengths`."""
    context, windows, text_start = size // 8, [], 0
    for length in lengths:
        text_end = text_start + length
        count = 1 if length <= size else -(-length // (size - 2 * context))
        bounds = [text_start + length * index // count for index in range(count + 1)]
        windows += [
            Window(max(start - context, text_start), start, end, min(end + context, text_end))
            for start, end in pairwise(bounds)
            if start < end
        ]
        text_start = text_end
    return windows


def _get_padded_length(window: Window, padding_step: int) -> int:
    if len(window) < padding_step:  # padding would nearly double the cost of single words
        return len(window)
    return -(-len(window) // padding_step) * padding_step


def batch_windows(
    windows: Sequence[Window], max_pieces: int, padding_step: int
) -> Iterator[list[Window]]:
    """Batch windows by length. If `padding_step` exceeds 1, a batch has one padded length."""
    ordered = sorted(windows, key=len, reverse=True)
    for _, group in groupby(
        ordered, lambda x: padding_step > 1 and _get_padded_length(x, padding_step)
    ):
        batch: list[Window] = []
        for window in group:
            if batch and (len(batch) + 1) * len(batch[0]) > max_pieces:
                yield batch
                batch = []
            batch.append(window)
        yield batch


def get_piece_indices(batch: Sequence[Window], padding_step: int) -> tuple[Ints, Bools, Bools]:
    """Return the piece index, the non-padding mask and the core mask, as windows by positions."""
    bounds = np.array([(w.left, w.start, w.end, w.right) for w in batch])
    left, start, end, right = bounds.T[:, :, None]
    indices = left + np.arange(_get_padded_length(batch[0], padding_step))
    return np.minimum(indices, right - 1), indices < right, (start <= indices) & (indices < end)
