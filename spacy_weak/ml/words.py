"""The words that a model reads: a Doc's tokens without whitespace and invisible characters."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from spacy.tokenizer import Tokenizer
from spacy.tokens import Doc
from spacy.util import get_lang_class, registry
from thinc.api import Model
lazy import regex

from ..tokens.whitespace import is_blank, remove_invisible
from ..util.arrays import Ints
from ..util.cache import WordCache

# U+200B separates words. The other zero-width characters also occur inside words.
_WORD_SEPARATOR = r"\u200b|(?<=\p{Ll})[\u200c\u200d\u2060\ufeff]+(?=\p{Lu})"
_FEATURES = ["NORM", "LEMMA", "TAG", "POS"]  # token attributes that a tok2vec layer may embed


def _is_plain_word(text: str) -> bool:
    return not is_blank(text) and remove_invisible(text) == text


_plain_word_flags = WordCache(_is_plain_word)


@cache
def _get_tokenizer(lang: str) -> Tokenizer:
    """Return the rule-based tokenizer of `lang`, which needs no third-party segmenter."""
    create_tokenizer = registry.tokenizers.get("spacy.Tokenizer.v1")()
    return get_lang_class(lang or "xx")(create_tokenizer=create_tokenizer).tokenizer


def _split_token(text: str, lang: str) -> list[str]:
    """Return the words in a token. An invisible character keeps spaCy from splitting it."""
    if is_blank(text):
        return []
    visible = remove_invisible(regex.sub(_WORD_SEPARATOR, " ", text))
    return [token.text for token in _get_tokenizer(lang)(visible) if not token.is_space]


def split_words(doc: Doc, token_texts: Sequence[str] | None = None) -> tuple[list[str], list[int]]:
    """Return the words of `doc` and each word's token index. `token_texts` replaces its texts."""
    words, token_indices = [], []
    for index, text in enumerate(token_texts or [token.text for token in doc]):
        for word in [text] if _is_plain_word(text) else _split_token(text, doc.lang_):
            words.append(word)
            token_indices.append(index)
    return words, token_indices


def make_word_doc(doc: Doc, encoder: Model) -> tuple[Doc, Ints]:
    """Return the input for the tok2vec layer `encoder`, and the token index of each of its rows.

    A listener gets `doc` itself, since its upstream component has already encoded that.
    """
    is_plain = _plain_word_flags(doc.to_array("ORTH").tolist(), doc.vocab.strings)
    if all(is_plain) or any("listener" in layer.name for layer in encoder.walk()):
        return doc, np.arange(len(doc))
    words, indices = split_words(doc)
    features = doc.to_array(_FEATURES) * np.array(is_plain)[:, None]  # type: ignore[arg-type]
    word_doc = Doc(doc.vocab, words).from_array(_FEATURES, features[indices])  # type: ignore[arg-type]
    return word_doc, np.array(indices, dtype=int)
