"""Finds and removes the components of a base model that no later component reads."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import Flag
from itertools import takewhile
from typing import Any

from spacy.language import Language
from spacy.vectors import Vectors

from ..pipeline.end_model import EndModel
from ..pipeline.scoring import Predictor
from ..pipeline.sources.patterns import MatcherSource
from ..util.fingerprints import references_user_code
from .plan import is_third_party


class _Annotation(Flag):
    """Each includes the annotation that its components read."""

    NONE = 0
    PARSE = 1
    TAGS = 2 | PARSE  # an attribute ruler reads dependencies
    LEMMAS = 4 | TAGS
    ENTITIES = 8 | PARSE  # an entity never crosses a sentence boundary
    ALL = LEMMAS | ENTITIES


# What the factories of a base model assign. With any other factory, the whole base is kept.
_ASSIGNED_BY_FACTORY = {
    "tok2vec": _Annotation.PARSE,
    "parser": _Annotation.PARSE,
    "senter": _Annotation.PARSE,
    "sentencizer": _Annotation.PARSE,
    "tagger": _Annotation.TAGS,
    "morphologizer": _Annotation.TAGS,
    "attribute_ruler": _Annotation.TAGS,
    "lemmatizer": _Annotation.LEMMAS,
    "trainable_lemmatizer": _Annotation.LEMMAS,
    "ner": _Annotation.ENTITIES,
}
# What a factory reads with any settings. One that is not listed may read everything.
_READ_BY_FACTORY = {
    "weak_doc_history": _Annotation.NONE,
    "weak_doc_majority": _Annotation.NONE,
    "weak_etf_matcher": _Annotation.TAGS | _Annotation.ENTITIES,
    "weak_function": _Annotation.TAGS,
    "weak_gazetteer": _Annotation.NONE,
    "weak_imported": _Annotation.NONE,
    "weak_lexicon": _Annotation.NONE,
    "weak_matcher": _Annotation.NONE,
    "weak_model": _Annotation.ENTITIES,
    "weak_regex": _Annotation.NONE,
    "weak_similar_phrases": _Annotation.NONE,
    "weak_similar_texts": _Annotation.NONE,
    "weak_spans": _Annotation.NONE,
}
# What a component reads if a key or a value of its settings or token patterns matches.
_READ_BY_TERM = {
    r"dep|head|root|left_id|right_id|(is_)?sent(s|ence|_start|_end)?|truecase": _Annotation.PARSE,
    r"pos|tag|morph|span_filter|edit": _Annotation.TAGS,
    r"lemmas?": _Annotation.LEMMAS,
    r"ents|ent_\w+": _Annotation.ENTITIES,
    r".*listener.*": _Annotation.ALL,
}


def find_unused_components(nlp: Language) -> list[str]:
    """Return the components before the first source or model whose annotation nothing reads."""

    def is_base(name: str) -> bool:
        return is_third_party(nlp, name) and not isinstance(nlp.get_pipe(name), EndModel)

    base_names = list(takewhile(is_base, nlp.component_names))
    reader_names = [name for name in nlp.pipe_names if name not in base_names]
    factories = {name: nlp.get_pipe_meta(name).factory for name in base_names}
    config = nlp.config.interpolate()["components"]
    if (
        not reader_names
        or not _ASSIGNED_BY_FACTORY.keys() >= set(factories.values())
        or references_user_code(config, nlp.lang)
    ):
        return []
    required = _Annotation.NONE
    for name in reader_names:
        required |= _get_read_annotation(nlp.get_pipe(name), config[name])
    return [
        name
        for name, factory in factories.items()
        if name in nlp.disabled or _ASSIGNED_BY_FACTORY[factory] not in required
    ]


def _get_read_annotation(pipe: Any, settings: Mapping[str, Any]) -> _Annotation:
    default = _Annotation.NONE if isinstance(pipe, Predictor) else _Annotation.ALL
    annotation = _READ_BY_FACTORY.get(settings["factory"], default)
    patterns = pipe.get_data() if isinstance(pipe, MatcherSource) else {}
    if references_user_code(patterns, None):  # an extension attribute
        return _Annotation.ALL
    terms = set(_iter_terms([settings, patterns]))
    for pattern, term_annotation in _READ_BY_TERM.items():
        if any(re.fullmatch(pattern, term, re.IGNORECASE) for term in terms):
            annotation |= term_annotation
    return annotation


def _iter_terms(value: Any) -> Iterator[str]:
    """Yield the nested strings and mapping keys, except the keys of settings that are off."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            is_off = key in ("lemmas", "truecase", "span_filter", "edit") and not item
            yield from () if is_off else _iter_terms([key, item])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_terms(item)


def remove_components(nlp: Language, names: Sequence[str]) -> None:
    """Remove the components `names`, and the word vectors if no remaining component reads them."""
    for name in names:
        nlp.remove_pipe(name)
    if names and not any(_can_read_vectors(nlp, name) for name in nlp.component_names):
        nlp.vocab.vectors = Vectors(strings=nlp.vocab.strings)
        nlp.config["initialize"]["vectors"] = None


def _can_read_vectors(nlp: Language, name: str) -> bool:
    if isinstance(pipe := nlp.get_pipe(name), EndModel):
        return any(layer.name == "static_vectors" for layer in pipe.model.walk())
    return (
        not isinstance(pipe, Predictor) and nlp.get_pipe_meta(name).factory not in _READ_BY_FACTORY
    )
