"""Bounds the time and memory that spaCy's `Matcher` and `DependencyMatcher` spend on a pattern.

spaCy runs REGEX predicates with `re`, which has no timeout, so they are rewritten to callbacks that
use `regex`. It also keeps a state for every way to match repeated tokens, so their cost is computed
before the match.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from time import perf_counter
from typing import Any

import numpy as np
from spacy.attrs import IDS
from spacy.matcher import Matcher
from spacy.matcher.levenshtein import levenshtein_compare
from spacy.tokens import Doc, Token
from spacy.vocab import Vocab
lazy import regex

from ..tokens.doc_utils import hash_string
from ..util.arrays import Hashes
from ..util.cache import MAX_CACHED_WORDS
from ..util.regex_limits import MAX_REPEAT_COUNT, compile_regex

_PREFIX = "weak_regex:"  # followed by a REGEX predicate and its location, as JSON

# The seconds that REGEX predicates may still spend on the current Doc.
remaining_seconds: ContextVar[float] = ContextVar("remaining_seconds")


# The cost of a pattern is the number of state transitions, plus `_MATCH_COST` for each match.
_BASE_COST_LIMIT, _COST_LIMIT_PER_TOKEN, _MATCH_COST = 50_000_000, 2_000, 40
# The cost of a dependency pattern is the number of combinations of tokens for its nodes.
_BASE_COMBINATION_LIMIT, _COMBINATION_LIMIT_PER_TOKEN = 10_000_000, 2_000
_SAMPLE_SIZE = 4  # consecutive tokens
_ENCODED = ("MORPH", "ENT_IOB", "SENT_START")  # whose values the Matcher converts


def _compile_clauses(predicate: Any, location: str) -> Iterator[tuple[list[regex.Pattern], bool]]:
    """Yield (regexes, expected) pairs: whether any of the regexes matches must equal `expected`."""
    for key, value in (
        predicate if isinstance(predicate, Mapping) else {"IN": [predicate]}
    ).items():
        if key.upper() == "REGEX":
            yield from _compile_clauses(value, location)
        elif key.upper() in ("IN", "NOT_IN") and isinstance(value, list | tuple):
            yield [compile_regex(source, location) for source in value], key.upper() == "IN"
        else:
            raise ValueError(f"REGEX takes a string, or an IN or NOT_IN list; got {predicate!r}.")


@lru_cache(10_000)
def _decode_predicate(encoded: str) -> tuple[list[tuple[list[regex.Pattern], bool]], str]:
    predicate, location = json.loads(encoded.removeprefix(_PREFIX))
    return list(_compile_clauses(predicate, location)), location


@lru_cache(MAX_CACHED_WORDS)
def compare_text(text: str, pattern: str, max_distance: int = -1) -> bool:
    """Evaluate a rewritten REGEX or an ordinary FUZZY predicate: a Matcher's `fuzzy_compare`.

    Raises `TimeoutError(regex source, location)` when `remaining_seconds` is used up.
    """
    if not pattern.startswith(_PREFIX):
        return levenshtein_compare(text, pattern, max_distance)
    clauses, location = _decode_predicate(pattern)
    return all(
        any(_search_text(compiled, text, location) for compiled in regexes) == expected
        for regexes, expected in clauses
    )


def _search_text(compiled: regex.Pattern, text: str, location: str) -> bool:
    timeout, start_time = max(remaining_seconds.get(), 1e-6), perf_counter()
    try:
        match = compiled.search(text, concurrent=False, timeout=timeout)
    except TimeoutError:
        raise TimeoutError(compiled.pattern, location) from None
    remaining_seconds.set(timeout - (perf_counter() - start_time))
    return match is not None


def _test_token(attribute: str, is_extension: bool, encoded: str, token: Token) -> bool:
    value = getattr(token._ if is_extension else token, attribute)
    return value is not None and compare_text(str(value), encoded)


def rewrite_regexes(
    token_pattern: Mapping[str, Any], location: str, *, has_fuzzy_compare: bool = True
) -> dict[str, Any]:
    """Return a copy of one token's pattern in which no predicate is REGEX.

    FUZZY9 is the fastest callback. Custom attributes and `DependencyMatcher` do not support
    `fuzzy_compare`, so their predicates become extension getters.
    """
    attributes = {name: value for name, value in token_pattern.items() if name != "_"}
    extensions = dict(token_pattern.get("_", {}))
    for group in (extensions, attributes):
        for name, predicates in list(group.items()):
            keys = predicates if isinstance(predicates, Mapping) else ()
            for key in [key for key in keys if key.upper() == "REGEX"]:
                encoded = _PREFIX + json.dumps([predicates[key], location])
                _decode_predicate(encoded)  # validates the regexes
                group[name] = {other: x for other, x in group[name].items() if other != key}
                is_free = all(other.upper() != "FUZZY9" for other in group[name])
                if group is attributes and has_fuzzy_compare and is_free:
                    group[name]["FUZZY9"] = encoded
                    continue
                attribute = name
                if group is attributes:
                    attribute = name.lower() + "_" * (name.upper() not in ("TEXT", "MORPH"))
                arguments = attribute, group is extensions, encoded
                # The name is the same in every process: workers get the parent's extensions.
                extension = f"weak_regex_{hash_string(repr(arguments))}"
                Token.set_extension(extension, getter=partial(_test_token, *arguments), force=True)
                extensions[extension] = {"==": 1}  # a predicate, so that it is evaluated lazily
    return attributes | ({"_": extensions} if extensions else {})


def _expand_operator(operator: str) -> str:
    """Return spaCy's expansion of an OP: one of "1", "!", "?" and "*" for each step."""
    if not operator.startswith("{"):
        return "1*" if operator == "+" else operator
    low, comma, high = operator[1:-1].partition(",")
    min_count, max_count = int(low or 0), int(high or low or 0)
    if max(min_count, max_count) > MAX_REPEAT_COUNT:
        raise ValueError(f"OP must repeat at most {MAX_REPEAT_COUNT:,} times; got {operator!r}.")
    return "1" * min_count + ("*" if comma and not high else "?" * (max_count - min_count))


class TokenMask:
    """Finds the tokens that match one token's pattern, given as JSON without its OP."""

    def __init__(self, vocab: Vocab, encoded: str) -> None:
        token_pattern = json.loads(encoded)
        self.matcher = Matcher(vocab, validate=False, fuzzy_compare=compare_text)
        self.matcher.add("token", [[token_pattern]])
        self.set_tests = [_parse_set_test(*item) for item in token_pattern.items()]

    def __call__(self, doc: Doc, stride: int) -> bytes:
        """Return the mask. A `stride` above 0 allows an upper bound that samples the tokens."""
        mask = np.ones(len(doc), dtype=bool)
        if None in self.set_tests:
            stride, size = (stride, _SAMPLE_SIZE) if stride > 3 * _SAMPLE_SIZE else (len(doc),) * 2
            for offset in range(0, len(doc), stride):
                mask[offset : offset + size] = False
                matches = self.matcher(doc[offset : offset + size])
                mask[[offset + start for _, start, _ in matches]] = True
        for attribute, values, negated in filter(None, self.set_tests):
            mask &= np.isin(doc.to_array(attribute), values, invert=negated, kind="sort")
        return mask.tobytes()


def _parse_set_test(name: str, value: Any) -> tuple[int, Hashes, bool] | None:
    """Return (attribute, values, negated) for a test that NumPy can do faster than a Matcher."""
    name = "ORTH" if name.upper() == "TEXT" else name.upper()
    predicates = value if isinstance(value, dict) else {"IN": [value]}
    if list(predicates) not in (["IN"], ["NOT_IN"]) or name not in IDS or name in _ENCODED:
        return None
    [values] = predicates.values()
    ids = [hash_string(value) if isinstance(value, str) else value % 2**64 for value in values]
    return IDS[name], np.array(ids, dtype=np.uint64), "NOT_IN" in predicates


class RepeatLimit:
    """The cost model of one token pattern. `get_mask` takes a mask's JSON and `stride`."""

    def __init__(self, pattern: Sequence[Mapping[str, Any]]) -> None:
        self.steps: list[tuple[str, str]] = []
        for token in pattern:
            attributes = {name: value for name, value in token.items() if name.upper() != "OP"}
            operator = next((token[name] for name in token if name not in attributes), "1")
            encoded = json.dumps(attributes)
            self.steps += [(step, encoded) for step in _expand_operator(operator)]
        self.starred = [encoded for step, encoded in self.steps if step == "*"]
        optional_count = sum(step == "?" for step, _ in self.steps)
        self.is_variable = bool(self.starred or optional_count)
        # An upper bound for each start token and each combination of lengths of the "*" steps.
        self.path_cost = 2 ** min(optional_count, 64) * (len(self.steps) + _MATCH_COST)
        exponent = 1 / (len(self.starred) + 1)
        self.max_safe_length = int((_BASE_COST_LIMIT / self.path_cost) ** exponent) - 1

    def is_exceeded(self, token_count: int, get_mask: Callable[[str, int], bytes]) -> bool:
        limit = _BASE_COST_LIMIT + _COST_LIMIT_PER_TOKEN * token_count
        max_paths = limit / (token_count * self.path_cost)
        if max_paths >= 1:
            # While no "*" step can match `run_length` tokens in a row, the bound holds.
            run_length = int(max_paths ** (1 / max(len(self.starred), 1)))
            masks = (get_mask(encoded, run_length // 4) for encoded in self.starred)
            if not any(b"\1" * run_length in mask for mask in masks):
                return False
        # For each token offset, the number of states that arrive there at the current step.
        counts, cost = np.append(np.ones(token_count), 0), 0.0
        for step, encoded in self.steps:
            mask = np.frombuffer(get_mask(encoded, 0), dtype=bool) != (step == "!")
            if step == "*":
                totals = counts.cumsum()
                counts = totals - np.maximum.accumulate(np.append(0, totals[:-1] * ~mask))
            else:
                counts = np.append(0, counts[:-1] * mask) + counts * (step == "?")
            state_count = counts.sum()
            cost += state_count
            if cost > limit or not state_count:
                break
        return bool(cost + _MATCH_COST * state_count > limit)


class DependencyLimit:
    """The cost model of one dependency pattern. In each tree, spaCy tests every combination of
    the tokens that match the nodes' attributes, however selective the relations are."""

    def __init__(self, pattern: Sequence[Mapping[str, Any]]) -> None:
        nodes = (node["RIGHT_ATTRS"] for node in pattern)
        self.mask_keys = [json.dumps({} if "OP" in node else node) for node in nodes]
        self.max_safe_length = int(_BASE_COMBINATION_LIMIT ** (1 / len(pattern)))

    def is_exceeded(self, doc: Doc, get_mask: Callable[[str, int], bytes]) -> bool:
        limit = _BASE_COMBINATION_LIMIT + _COMBINATION_LIMIT_PER_TOKEN * len(doc)
        roots = np.arange(len(doc)) + doc.to_array("HEAD").view(np.int64)
        for _ in range(len(doc).bit_length()):  # pointer jumping
            roots = roots[roots]
        sizes = np.bincount(roots).astype(float)
        if (sizes ** len(self.mask_keys)).sum() <= limit:
            return False
        masks = (np.frombuffer(get_mask(key, 0), dtype=bool) for key in self.mask_keys)
        counts = [np.bincount(roots, mask) for mask in masks]
        return bool(np.prod(counts, axis=0).sum() > limit)
