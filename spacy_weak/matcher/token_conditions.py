"""Conditions on a token, written in a config as in spaCy's `Matcher`, or as a function."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from spacy.attrs import IDS as ATTRIBUTES
from spacy.parts_of_speech import IDS as POS_TAGS
from spacy.tokens import Doc, Token

from ..errors import WeakError, format_suggestion
from ..tokens.doc_utils import hash_string, read_attribute, require_annotation
from ..tokens.whitespace import (
    get_lexeme,
    is_blank,
    read_lexical_attribute,
    strip_format_characters,
)

# {"POS": ["PROPN", "NOUN"], "IS_TITLE": true}; a list of these for any of them; or a function.
TokenCondition = dict[str, Any] | list[dict[str, Any]] | Callable[[Token], Any]

_TEXT_ATTRIBUTES = ("ORTH", "LOWER", "NORM", "SHAPE", "PREFIX", "SUFFIX")
_ANNOTATIONS = {"LEMMA": "LEMMA", "POS": "POS", "TAG": "TAG", "DEP": "DEP", "ENT_TYPE": "ENT_IOB"}
_FLAGS = (
    *("IS_ALPHA", "IS_ASCII", "IS_DIGIT", "IS_LOWER", "IS_UPPER", "IS_TITLE", "IS_PUNCT"),
    *("IS_SPACE", "IS_STOP", "IS_BRACKET", "IS_QUOTE", "IS_CURRENCY"),
    *("LIKE_NUM", "LIKE_URL", "LIKE_EMAIL"),
)
_INVERT_TABLE = bytes.maketrans(b"\0\1", b"\1\0")


class _AttributeTest:
    def __init__(self, name: str, expected_value: Any) -> None:
        name = "ORTH" if name.upper() == "TEXT" else name.upper()
        valid_names = ["TEXT", *_TEXT_ATTRIBUTES, *_ANNOTATIONS, *_FLAGS]
        if name not in valid_names:
            raise WeakError(
                f"A token condition can't test {name!r}. {format_suggestion(name, valid_names)}"
            )
        self.negated = isinstance(expected_value, Mapping) and list(expected_value) == ["NOT_IN"]
        if isinstance(expected_value, Mapping) and list(expected_value) in (["IN"], ["NOT_IN"]):
            [expected_value] = expected_value.values()
        values = expected_value if isinstance(expected_value, list | tuple) else [expected_value]
        self.values = frozenset(_encode_value(name, value) for value in values)
        self.name = name
        self.tests_blanks = name == "IS_SPACE" or (
            name in _TEXT_ATTRIBUTES and any(map(is_blank, values))
        )
        self.get = attrgetter(name.lower())
        self.annotation = _ANNOTATIONS.get(name)

    def test_token(self, token: Token) -> bool:
        value = self.get(token if self.annotation or token.is_ascii else get_lexeme(token))
        if not value and self.annotation:
            require_annotation(token.doc, self.annotation, "A token condition")
        return (value in self.values) != self.negated

    def compute_mask(self, doc: Doc) -> bytes:
        if not self.annotation:
            values = read_lexical_attribute(doc, self.name)
        elif not any(values := read_attribute(doc, ATTRIBUTES[self.name])):
            require_annotation(doc, self.annotation, "A token condition")
        mask = bytes(map(self.values.__contains__, values))
        return mask.translate(_INVERT_TABLE) if self.negated else mask


def _encode_value(name: str, value: Any) -> int:
    if not isinstance(value, bool if name in _FLAGS else str):
        expected = "true or false" if name in _FLAGS else 'a string, a list or {"NOT_IN": [...]}'
        raise WeakError(
            f"In a token condition, {name} takes {expected}, not {value!r}. "
            f"Regexes and operators go in the pattern file of a weak_matcher."
        )
    if isinstance(value, bool):
        return value
    if name == "POS" and value not in POS_TAGS:
        raise WeakError(f"{value!r} is no POS tag. {format_suggestion(value, POS_TAGS)}")
    value = strip_format_characters(value) if name in _TEXT_ATTRIBUTES else value
    return hash_string(value.lower() if name == "LOWER" else value)


class TokenTest:
    """A `TokenCondition`, ready to test one token or a whole Doc."""

    def __init__(self, condition: TokenCondition) -> None:
        self.function = condition if callable(condition) else None
        options: Any = [] if callable(condition) else condition
        self.options: Sequence[Sequence[_AttributeTest]] = [
            [_AttributeTest(*item) for item in option.items()]
            for option in ([options] if isinstance(options, Mapping) else options)
        ]
        # Callers skip word separators, unless the condition refers to whitespace.
        self.tests_blanks = any(test.tests_blanks for option in self.options for test in option)
        self.single_test = (
            self.options[0][0] if len(self.options) == 1 == len(self.options[0]) else None
        )
        self.test_token = (
            self._test_options if self.single_test is None else self.single_test.test_token
        )

    def _test_options(self, token: Token) -> bool:
        if self.function is not None:
            return bool(self.function(token))
        for option in self.options:
            for test in option:
                if not test.test_token(token):
                    break
            else:
                return True
        return False

    def compute_mask(self, doc: Doc) -> bytes:
        """Return a byte for each token: 1 if it passes."""
        if self.function is not None:
            return bytes(map(bool, map(self.function, doc)))
        if self.single_test is not None:
            return self.single_test.compute_mask(doc)
        # Python's long integers combine whole masks in one step.
        disjunction = 0
        for option in self.options:
            conjunction = int.from_bytes(b"\1" * len(doc))
            for test in option:
                conjunction &= int.from_bytes(test.compute_mask(doc))
            disjunction |= conjunction
        return disjunction.to_bytes(len(doc))
