"""Fast access to a Doc's text and attributes, and the text hash."""

import hashlib
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from spacy.attrs import ORTH, SENT_START, SPACY
from spacy.strings import StringStore
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ..errors import WeakError, describe_doc
from ..util.cache import MAX_CACHED_WORDS
from ..util.intervals import expand_intervals
from .whitespace import get_word_index

_MIN_TOKENS_FOR_CACHE = 20
BASE_MODEL_HINT = (
    'In a project, set base = "en_core_web_sm", or a pipeline for your language, under [paths] in '
    "the labeller's config."
)
_REQUIRED_COMPONENTS = {
    "LEMMA": "a lemmatizer",
    "POS": "a tagger or morphologizer",
    "TAG": "a tagger",
    "MORPH": "a morphologizer",
    "DEP": "a parser",
    "SENT_START": "a parser or sentencizer",
    "ENT_IOB": "an entity recognizer",
}

# The store stays empty: looking up a string gives its id without storing it.
hash_string: Callable[[str], int] = StringStore().__getitem__


def read_attribute(doc: Doc, attr: int = ORTH) -> list[int]:
    """Return `attr` for each token as an integer, without creating Tokens."""
    return doc.to_array(attr).tolist()


def require_annotation(doc: Doc, annotation: str, consumer: str) -> None:
    """Raise if `doc` lacks `annotation`, where a rule would otherwise abstain unnoticed."""
    if len(doc) and not doc.has_annotation(annotation):
        raise WeakError(
            f"{consumer} needs {annotation}, which {describe_doc(doc)} lacks. "
            f"Put {_REQUIRED_COMPONENTS[annotation]} before it in the pipeline. {BASE_MODEL_HINT}"
        )


def get_sentence_offsets(doc: Doc) -> list[int]:
    """Return the sentences' start offsets, then `len(doc)`. An unsplit Doc is one sentence."""
    return [0, *((doc.to_array(SENT_START)[1:] == 1).nonzero()[0] + 1).tolist(), len(doc)]


def get_sentence_word_offsets(doc: Doc) -> list[int]:
    """Return the sentence boundaries as word offsets (see `WordIndex`)."""
    return list(map(get_word_index(doc).to_word_offset, get_sentence_offsets(doc)))


_KEY_WEIGHTS = np.array([2, 1], dtype=np.uint64)
_token_texts: dict[int, str] = {}
_doc_texts: WeakKeyDictionary[Doc, str] = WeakKeyDictionary()


def get_text(doc: Doc) -> str:
    """Return `doc.text` from a cache; spaCy rebuilds it from Tokens on each access."""
    text = _doc_texts.get(doc)
    if text is None:
        text = _doc_texts[doc] = (
            doc.text if len(doc) < _MIN_TOKENS_FOR_CACHE else _join_token_texts(doc)
        )
    return text


def _join_token_texts(doc: Doc) -> str:
    keys = doc.to_array([ORTH, SPACY]).dot(_KEY_WEIGHTS).tolist()
    try:
        return "".join(itemgetter(*keys)(_token_texts))
    except KeyError:
        if len(_token_texts) > MAX_CACHED_WORDS:
            _token_texts.clear()
        token_texts = [
            _token_texts.get(key) or doc[index].text_with_ws for index, key in enumerate(keys)
        ]
        _token_texts.update(zip(keys, token_texts, strict=True))
        return "".join(token_texts)


def hash_text(doc: Doc | str) -> str:
    """Hash the text without its whitespace, which CoNLL and tokenized records don't keep.

    Two Docs with the same hash are the same document. Saved `weak_imported` sources store these
    hashes, so the definition is part of their format.
    """
    text = doc if isinstance(doc, str) else doc.text
    return hashlib.blake2b("".join(text.split()).encode(), digest_size=12).hexdigest()


def read_columns(part: Doc | Span, attrs: list[int]) -> Any:
    """Return `attrs` by token. `Doc.to_array` is many times as fast as `Span.to_array`."""
    source: Any = part.doc if len(part) == len(part.doc) else part
    return source.to_array(attrs).reshape(-1, len(attrs))


def make_bare_copy(part: Doc | Span) -> Doc:
    """Copy the words, id and metadata of a Doc or Span to a new Doc."""
    doc = part.doc
    words, spaces = read_columns(part, [ORTH, SPACY]).T
    copy = Doc(doc.vocab, words.tolist(), spaces.astype(bool).tolist())
    copy.user_data = {key: doc.user_data[key] for key in ("id", "meta") if key in doc.user_data}
    return copy


def set_entities(doc: Doc, spans: Iterable[Span], missing_spans: Iterable[Span] = ()) -> None:
    """Set `doc.ents` to the longest of `spans`. Other tokens in `missing_spans` are missing."""
    ents = filter_spans(spans)
    missing = expand_intervals((span.start, span.end) for span in missing_spans)
    missing -= expand_intervals((span.start, span.end) for span in ents)
    doc.set_ents(ents, missing=[doc[i : i + 1] for i in sorted(missing)], default="outside")
