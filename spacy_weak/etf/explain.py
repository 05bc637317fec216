"""Formats ETF and pattern matches for display, and checks the examples of patterns."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from spacy.tokens import Doc

from .matcher import Matcher, OuterMatch
from .patterns import Pattern, read_example

_TOKEN = re.compile(r"((?:<(?!/)[^>]*>)*)(<[^>]*>[^ <]+ </[^>]*>)((?:</[^>]*>)*)")
_MAX_INDENT = 20


class ExampleResult(NamedTuple):
    """The result of a pattern on one example. `error_message` is None if it passed."""

    pattern: int
    text: str
    error_message: str | None


def indent_etf(etf: str) -> str:
    """Put each token on its own line, indented by the number of open tags."""
    lines, depth = [], 0
    for open_tags, token, close_tags in _TOKEN.findall(etf):
        lines.append("  " * min(depth, _MAX_INDENT) + open_tags + token + close_tags)
        depth += open_tags.count("<") - close_tags.count("<")
    return "\n".join(lines)


def explain_patterns(matcher: Matcher, doc: Doc, gazetteers: Sequence[str]) -> Iterator[str]:
    """Yield a line for each span that a pattern selects, and for each match that it extracts."""
    outer_matches: list[OuterMatch] = []
    matches = matcher(doc, gazetteers, outer_matches)
    for pattern in matcher.patterns:
        lines = [
            f"  selects {doc[start:end].text!r}"
            for pattern_id, start, end in outer_matches
            if pattern_id == pattern.id
        ]
        pattern_matches = [match for match in matches if match.pattern == pattern.id]
        if not pattern_matches and pattern.outer is not None:
            lines.append("  main does not match" if lines else "  outer selects nothing")
        for match in pattern_matches:
            parts = [f"{label} {doc[start:end].text!r}" for start, end, label in match.mentions]
            parts += [f"{label} (no words)" for label in match.textless_labels]
            lines.append(f"  extracts {', '.join(parts)}")
        yield f"Pattern {pattern.id}"
        yield from lines or ["  does not match"]


def check_examples(
    matcher: Matcher, parse: Callable[[str], Doc], gazetteers: Sequence[str], whole_text: bool
) -> Iterator[ExampleResult]:
    """Run each pattern, after those with lower ids, on its examples and counter-examples."""

    def extract_mentions(pattern: Pattern, text: str) -> set[tuple[int, int, str]]:
        doc, extracted = parse(text), set()
        for match in matcher(doc, gazetteers):
            if match.pattern == pattern.id:
                for start, end, label in match.mentions:
                    extracted.add((doc[start].idx, doc[start:end].end_char, label))
                if whole_text:
                    extracted.update((0, len(text), label) for label in match.textless_labels)
        return extracted

    for pattern in matcher.patterns:
        for example in pattern.examples:
            text, annotated = read_example(example)
            extracted = extract_mentions(pattern, text)
            passed = extracted == set(annotated) if annotated else bool(extracted)
            expected = _format_mentions(text, annotated) if annotated else "a mention"
            problem = f"expected {expected}, found {_format_mentions(text, sorted(extracted))}"
            yield ExampleResult(pattern.id, text, None if passed else problem)
        for example in pattern.counter_examples:
            text = read_example(example)[0]
            extracted = extract_mentions(pattern, text)
            problem = f"expected nothing, found {_format_mentions(text, sorted(extracted))}"
            yield ExampleResult(pattern.id, text, problem if extracted else None)


def _format_mentions(text: str, mentions: Sequence[tuple[int, int, str]]) -> str:
    return " and ".join(f"{label} {text[a:b]!r}" for a, b, label in mentions) or "nothing"
