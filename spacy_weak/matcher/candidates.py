"""Candidate phrases for mentions, found without a parser or a model."""

from collections.abc import Container

import numpy as np

from ..util.arrays import Bools, Ints

MAX_TOKENS = 5
# The role of a token in a phrase.
BREAK, HYPHEN, STOP, NUMBER, WORD, CAPITALISED = range(6)


def get_role(text: str, stop_words: Container[str]) -> int:
    if text == "-":
        return HYPHEN
    if not any(map(str.isalpha, text)):
        return NUMBER if any(map(str.isdigit, text)) else BREAK
    if text.lower() in stop_words:
        return STOP
    return WORD if text == text.lower() else CAPITALISED


def find_candidates(roles: Ints, text_ends: Ints) -> tuple[Ints, Ints]:
    """Return the start and the size of each phrase that starts and ends with a word.

    `text_ends` has the end of each token's text. Stop words may only join capitalised words.
    """
    padded = np.pad(roles, (0, MAX_TOKENS))
    starts = np.flatnonzero(roles >= WORD)
    has_stop = np.zeros(len(starts), dtype=bool)
    starts_by_size = []
    for size in range(1, MAX_TOKENS + 1):
        last_role = padded[starts + size - 1]
        is_valid = (last_role != BREAK) & (starts + size <= text_ends[starts])
        has_stop = (has_stop | (last_role == STOP))[is_valid]
        starts, last_role = starts[is_valid], last_role[is_valid]
        is_name = (roles[starts] == CAPITALISED) & (last_role == CAPITALISED)
        starts_by_size.append(starts[np.where(has_stop, is_name, last_role >= WORD)])
    sizes = np.arange(1, MAX_TOKENS + 1).repeat(list(map(len, starts_by_size)))
    return np.concatenate(starts_by_size), sizes


def find_run_boundaries(roles: Ints, text_ends: Ints, starts: Ints, sizes: Ints) -> Bools:
    """Return phrases by (left, right): True where no word of the same role continues the phrase."""
    padded_roles, padded_ends = np.pad(roles, (0, 2)), np.pad(text_ends, (0, 2))  # for index -1 too
    columns = []
    for edge, step in ((starts, -1), (starts + sizes - 1, 1)):
        neighbour = edge + step
        neighbour += step * (padded_roles[neighbour] == HYPHEN)
        is_other_text = padded_ends[neighbour] != text_ends[edge]
        columns.append(is_other_text | (padded_roles[neighbour] < roles[edge]))
    return np.column_stack(columns)
