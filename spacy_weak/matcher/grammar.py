"""Regular expressions over token classes, as labelling functions."""

import re
from collections.abc import Callable, Mapping, Sequence

from spacy.tokens import Doc

from ..tokens.doc_utils import read_attribute
from ..tokens.votes import Vote
from ..tokens.whitespace import is_word_separator, remove_invisible
from ..util.cache import WordCache

type TokenClasses = Mapping[str, str | Callable[[str], object]]


class Grammar:
    """A regular expression over token classes: `<month> <day>`, or `<day|year>` for either.

    `token_classes` maps each class to a test, and a word has the first class whose test passes.
    The Doc becomes a string of one symbol for each word, which `re` scans without a Python loop.
    Each match is a vote for `label`. A group named `select` narrows the match.
    """

    def __init__(self, token_classes: TokenClasses, pattern: str, label: str) -> None:
        symbols = {name: chr(0xC0 + index) for index, name in enumerate([*token_classes, "other"])}
        self.label = label
        self.default_symbol = symbols["other"]
        self.tests = [
            (symbols[name], re.compile(test).fullmatch if isinstance(test, str) else test)
            for name, test in token_classes.items()
        ]
        source = re.sub(
            r"(?<!\?P)<([a-z_|]+)>",
            lambda match: f"[{''.join(symbols[name] for name in match[1].split('|'))}]",
            pattern,
        )
        self.pattern = re.compile(source, re.VERBOSE)
        self.group = self.pattern.groupindex.get("select", 0)
        self.symbols = WordCache(self._classify_word)

    def _classify_word(self, word: str) -> str:
        if is_word_separator(word):
            return " "
        word = remove_invisible(word)
        return next((symbol for symbol, test in self.tests if test(word)), self.default_symbol)

    def __call__(self, doc: Doc) -> list[Vote]:
        symbols = "".join(self.symbols(read_attribute(doc), doc.vocab.strings))
        indices: Sequence[int] = range(len(symbols))
        if " " in symbols:
            indices = [index for index, symbol in enumerate(symbols) if symbol != " "]
            symbols = symbols.replace(" ", "")
        spans = [match.span(self.group) for match in self.pattern.finditer(symbols)]
        return [(indices[a], indices[b - 1] + 1, self.label) for a, b in spans if a < b]
