"""Compile user-supplied regexes within a limit on their compiled size."""

import re

lazy import regex

from ..errors import WeakError

MAX_REPEAT_COUNT = 100_000
_GROUP_OR_REPEAT = re.compile(r"\\.|[()]|\{0*([0-9]+)[,}]", re.DOTALL)


def compile_regex(source: str, location: str, flags: int = 0) -> regex.Pattern:
    """Compile `source`, or raise a `WeakError` that starts with `location`."""
    if not isinstance(source, str):
        raise WeakError(f"{location}: a regex must be a string; got {source!r}.")
    if compute_max_repeat_count(source) > MAX_REPEAT_COUNT:
        raise WeakError(
            f"{location}: the regex repeats something more than {MAX_REPEAT_COUNT:,} times."
        )
    try:
        return regex.compile(source, flags)
    except regex.error as error:
        # Not `repr`, whose doubled backslashes would shift the position in `error`.
        raise WeakError(f"{location}: '{source}' is no valid regex: {error}.") from None


def compute_max_repeat_count(source: str) -> int:
    """Return the largest product of nested repeat counts. `regex` unrolls `{n}` in memory."""
    open_counts, closed_count = [1], 1
    for token in _GROUP_OR_REPEAT.finditer(source):
        if token[0] == "(":
            open_counts.append(1)
        elif token[0] == ")" and len(open_counts) > 1:
            closed_count = open_counts.pop()
            open_counts[-1] = max(open_counts[-1], closed_count)
        elif token[1]:
            inner = closed_count if source[token.start() - 1] == ")" else 1
            open_counts[-1] = max(open_counts[-1], inner * int(token[1][:9]))
    return max(open_counts)
