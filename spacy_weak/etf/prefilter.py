"""Selects the sentences that each pattern can match, before any ETF is rendered.

Between two delimiters, ETF has only a word, a label or a fixed name, or a part of one. So the
literals of a regex are split at the delimiters, and each substring is searched in those strings.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise
from operator import or_

import ahocorasick

from ..util.cache import WordCache
from .literals import Clause, disjoin_clauses, find_required_clauses
from .patterns import EMBEDDED, Pattern
from .render import Renderer, escape_text
from .tags import FIXED_NAMES, get_relation_name

_MAX_CACHED_MASKS = 10_000
# Ignoring case, `regex` pairs the Turkish letters with i, and `casefold` does not.
_FOLDED = str.maketrans({"İ": "i", "ı": "i", "\u0307": None, **dict.fromkeys("<>/_", " ")})


def fold_case(text: str) -> str:
    """Fold the case as `regex` does, and replace the delimiters by spaces."""
    return text.translate(_FOLDED).casefold()


class Prefilter:
    """A bit mask of clauses for each pattern. A pattern runs on the texts that set all its bits."""

    def __init__(self, patterns: Sequence[Pattern]) -> None:
        bits: dict[Clause, int] = {}
        self.required_masks: dict[tuple[str, str], list[tuple[Pattern, int]]] = {}
        for pattern in patterns:
            required_mask = 0
            for clause in _find_clauses(pattern):
                required_mask |= bits.setdefault(clause, 1 << len(bits))
            self.required_masks.setdefault((pattern.on, pattern.scope), []).append(
                (pattern, required_mask)
            )
        masks: dict[str, int] = {}
        for clause, bit in bits.items():
            for substring in clause:
                masks[substring] = masks.get(substring, 0) | bit
        self.automaton = ahocorasick.Automaton()
        for substring, mask in masks.items():
            self.automaton.add_word(substring, mask)
        self.automaton.make_automaton()
        self.name_masks = WordCache(self._compute_name_mask)
        self.patterns_by_mask: dict[tuple[tuple[str, str], int], list[Pattern]] = {}
        self.label_masks: dict[bytes, int] = {}

    def __call__(self, renderer: Renderer) -> dict[Pattern, list[int | None]]:
        """Return the sentence indices on which to run each pattern; None is the whole Doc."""
        selected: dict[Pattern, list[int | None]] = {}
        etf_masks: list[int] = []
        for view_type in self.required_masks:
            on, scope = view_type
            if on == "plain":
                sentences = renderer.list_sentences(scope)
                masks = [self._scan_text(renderer.render_plain(index).text) for index in sentences]
            else:
                etf_masks = etf_masks or self._compute_etf_masks(renderer)
                masks = etf_masks if scope == "sentence" else [reduce(or_, etf_masks)]
            for index, mask in enumerate(masks):
                for pattern in self._select_patterns(view_type, mask):
                    selected.setdefault(pattern, []).append(index if scope == "sentence" else None)
        return selected

    def _select_patterns(self, view_type: tuple[str, str], mask: int) -> list[Pattern]:
        patterns = self.patterns_by_mask.get((view_type, mask))
        if patterns is None:
            patterns = [
                pattern
                for pattern, required_mask in self.required_masks[view_type]
                if required_mask & mask == required_mask
            ]
            if len(self.patterns_by_mask) < _MAX_CACHED_MASKS:
                self.patterns_by_mask[view_type, mask] = patterns
        return patterns

    def _compute_etf_masks(self, renderer: Renderer) -> list[int]:
        words, labels = renderer.get_hashes()
        by_word = self.name_masks(words, renderer.strings)
        try:
            by_labels = list(map(self.label_masks.__getitem__, labels))
        except KeyError:
            for packed in set(labels).difference(self.label_masks):
                masks = self.name_masks(memoryview(packed).cast("q"), renderer.strings)
                self.label_masks[packed] = reduce(or_, masks)
            by_labels = [self.label_masks[packed] for packed in labels]
        gazetteer_mask = 0
        for name in renderer.gazetteer_names:
            gazetteer_mask |= self._compute_name_mask(name)
        if renderer.sentence_count == 1:
            return [reduce(or_, filter(None, by_word + by_labels), gazetteer_mask)]
        masks = [
            reduce(or_, filter(None, by_word[start:end] + by_labels[start:end]), gazetteer_mask)
            for start, end in pairwise(renderer.bounds)
        ]
        if renderer.has_outside_heads():  # tags then contain words of other sentences
            return [reduce(or_, masks)] * len(masks)
        return masks

    def _compute_name_mask(self, name: str) -> int:
        name = escape_text(name)
        return self._scan_text(f" {name} {name.lower()} {get_relation_name(name)} ")

    def _scan_text(self, text: str) -> int:
        if not len(self.automaton):
            return 0
        return reduce(or_, [mask for _, mask in self.automaton.iter(fold_case(text))], 0)


def _find_clauses(pattern: Pattern) -> list[Clause]:
    fixed_text = fold_case(f" {' '.join(FIXED_NAMES)} ") if pattern.on == "etf" else ""
    build_clauses = partial(_split_literals, fixed_text=fixed_text)
    sources = [EMBEDDED.sub("(?:.)", source) for source in pattern.sources]
    return [clause for source in sources for clause in find_required_clauses(source, build_clauses)]


def _split_literals(literals: frozenset[str], fixed_text: str) -> list[Clause]:
    """Split each literal at its delimiters, which remain on the substrings as spaces."""
    options = []
    for literal in literals:
        parts = fold_case(literal).split(" ")
        substrings = [
            " " * (index > 0) + part + " " * (index < len(parts) - 1)
            for index, part in enumerate(parts)
            if part
        ]
        options.append(
            [frozenset([substring]) for substring in substrings if substring not in fixed_text]
        )
    return disjoin_clauses(options)
