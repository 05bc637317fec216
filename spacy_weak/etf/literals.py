"""Extracts the literals that every match of a regex contains.

`regex` has no public parser, so this one supports only the common syntax. A regex with other syntax
has no clauses, and runs on every sentence.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

# Strings of which at least one occurs in any text that the regex matches.
type Clause = frozenset[str]
type ClauseBuilder = Callable[[frozenset[str]], list[Clause]]

MAX_PRODUCT = 2_000
_TOKEN = re.compile(
    r"""
      (?P<empty>   \\[bBAZ] | [$^] | \(\?[ims]+\) )
    | (?P<unknown> \\[dDsSwWnrt] | \\[pP]\{\w+\} | \\[1-9](?!\d) | \. | \(\?(?:P=|&)\w+\) )
    | \\ (?P<escaped> [^0-9A-Za-z] )
    | \[ (?P<listed> [^\]\[\\^-]+ ) \]
    | (?P<set>     \[ \^?+ (?: [^\]\[\\] | \\. )+ \] )
    | (?P<look>    \(\?<?= )
    | (?P<never>   \(\?<?! )
    | (?P<group>   \( (?: \?(?: P?<\w+> | [ims]*(?:-[ims]+)?: | > ) | (?![?*]) ) )
    | (?P<char>    [^\\\[(){*+?|] )
    """,
    re.VERBOSE | re.DOTALL,
)
_REPEAT = re.compile(r"(?:([?*+])|\{(?=[0-9]|,[0-9])([0-9]*)(?:,[0-9]*)?\})[?+]?")


class _Literals(NamedTuple):
    exact: frozenset[str] | None  # every string that the subexpression matches, if known
    clauses: list[Clause]


_EMPTY = frozenset([""])
_UNKNOWN = _Literals(None, [])


class _UnsupportedSyntaxError(Exception):
    pass


def find_required_clauses(source: str, build_clauses: ClauseBuilder) -> list[Clause]:
    """Return clauses that hold for every match of `source`, whether or not case is ignored.

    `build_clauses` converts the set of strings that a subexpression matches to clauses.
    """
    parser = _RegexParser(source, build_clauses)
    try:
        part = parser.parse_alternatives()
    except _UnsupportedSyntaxError, RecursionError:
        return []
    return parser.get_clauses(part) if parser.position == len(source) else []


def disjoin_clauses(options: list[list[Clause]]) -> list[Clause]:
    """Return clauses that hold whenever all the clauses of any one of `options` hold."""
    common = set(options[0]).intersection(*options[1:])
    remainders = [[clause for clause in clauses if clause not in common] for clauses in options]
    if not all(remainders):
        return list(common)
    # Any choice of one clause per option is valid. Choose by index, and by selectivity.
    selections = [
        [clauses[min(index, len(clauses) - 1)] for clauses in remainders]
        for index in range(min(4, max(map(len, remainders))))
    ]
    selections.append([max(clauses, key=_get_selectivity) for clauses in remainders])
    return list(common | {frozenset().union(*selection) for selection in selections})


def is_foldable(char: str) -> bool:
    """Return True if Python folds the case of `char` as `regex`, with its newer Unicode, does."""
    latin, greek_or_cyrillic = char < "\u0180" and char != "ß", "\u0386" <= char < "\u0530"
    return latin or greek_or_cyrillic or unicodedata.category(char) == "Lo"


def _get_selectivity(clause: Clause) -> int:
    return min(map(len, clause))


class _RegexParser:
    """A recursive descent parser that computes the literals of each subexpression."""

    def __init__(self, source: str, build_clauses: ClauseBuilder) -> None:
        self.source = source
        self.build_clauses = build_clauses
        self.position = 0

    def get_clauses(self, part: _Literals) -> list[Clause]:
        return part.clauses + (self.build_clauses(part.exact) if part.exact else [])

    def parse_alternatives(self) -> _Literals:
        parts = [self._parse_sequence()]
        while self.source.startswith("|", self.position):
            self.position += 1
            parts.append(self._parse_sequence())
        if len(parts) == 1:
            return parts[0]
        if all(part.exact for part in parts):
            return _Literals(frozenset().union(*(part.exact or () for part in parts)), [])
        return _Literals(None, disjoin_clauses([self.get_clauses(part) for part in parts]))

    def _parse_sequence(self) -> _Literals:
        run, clauses, is_exact = _EMPTY, [], True
        while self.position < len(self.source) and self.source[self.position] not in "|)":
            exact, inner = self._parse_repeat(self._parse_atom())
            clauses += inner
            if exact and (min(len(run), len(exact)) == 1 or len(run) * len(exact) <= MAX_PRODUCT):
                run = frozenset([before + after for before in run for after in exact])
            else:
                clauses += self.build_clauses(run)
                run, is_exact = exact or _EMPTY, False
        return (
            _Literals(run, clauses)
            if is_exact
            else _Literals(None, clauses + self.build_clauses(run))
        )

    def _parse_repeat(self, part: _Literals) -> _Literals:
        repeat = _REPEAT.match(self.source, self.position)
        if repeat is None:
            return part
        self.position = repeat.end()
        if repeat[1] == "?" and part.exact:
            return _Literals(part.exact | _EMPTY, [])
        if repeat[1] == "+" or (repeat[2] or "").strip("0"):
            return _Literals(None, self.get_clauses(part))
        return _UNKNOWN

    def _parse_atom(self) -> _Literals:
        token = _TOKEN.match(self.source, self.position)
        if token is None:
            raise _UnsupportedSyntaxError
        self.position, token_type = token.end(), token.lastgroup or ""
        if token_type in ("char", "escaped", "listed"):
            chars = frozenset(token[token_type])
            return _Literals(chars, []) if all(map(is_foldable, chars)) else _UNKNOWN
        if token_type in ("unknown", "set"):
            return _UNKNOWN
        if token_type == "empty":
            if token[0].startswith("(") and _REPEAT.match(self.source, self.position):
                raise _UnsupportedSyntaxError  # a repeat after flags applies to the preceding atom
            return _Literals(_EMPTY, [])
        inner = self.parse_alternatives()
        self.position += 1
        if token_type == "group":
            return inner
        return _Literals(_EMPTY, self.get_clauses(inner) if token_type == "look" else [])
