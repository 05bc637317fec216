"""`weak_similar_texts` and `weak_similar_phrases`: votes by similarity to examples."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ...errors import WeakError, validate_range
from ...matcher.candidates import CAPITALISED, find_candidates, find_run_boundaries, get_role
from ...matcher.entries import Entry, get_entry_text, parse_entries
from ...matcher.span_filters import SpanEdit
from ...ml.layers import DEFAULT_ENCODER
from ...ml.similarity import (
    score_by_centroid,
    score_by_centroid_and_nearest,
    select_best_labels,
)
from ...ml.words import split_words
from ...tokens.votes import Vote
from ...tokens.whitespace import remove_invisible
from ...util.arrays import Bools, Floats, Ints
from .matching import MatchSource
from .source import SOURCE_DEFAULTS, SpanFilter
lazy from ...ml.embeddings import Embeddings

_TEXT_THRESHOLD = 0.2
_SINGLE_LABEL_THRESHOLD = 0.45  # for texts; higher, since no margin applies
# Indexed by whether the label has examples, and whether the phrase's capitals indicate a name.
# A phrase is less similar to a description than to an example.
_PHRASE_THRESHOLDS = np.array([[0.5, 0.33], [0.62, 0.42]])
_PART_PENALTY = 0.08  # for a part of a longer run of words
_EXTENSION_TOLERANCE = 0.15  # for a phrase whose last words pass on their own
_ESTIMATE_TOLERANCE = 0.15  # a phrase is encoded if its estimate is this near to the threshold
_MAX_PART_TOKENS = 2
_SENTENCE_ENDS = [".", "!", "?"]
_BATCH_SIZE = 10_000  # phrases whose vectors are in memory at once
EXAMPLE_DEFAULTS: dict[str, Any] = {
    "labels": {},
    "encoder": DEFAULT_ENCODER,
    "prompt": None,
    "cache": True,
}

type _Phrase = tuple[str, ...]


class ExampleSource(MatchSource):
    """Holds examples and a description for each label. Their vectors are not saved."""

    format_version = 2
    add_method_name = "add_examples"

    def __init__(
        self,
        nlp: Language,
        name: str,
        labels: dict[str, str],
        encoder: str,
        prompt: str | None,
        cache: bool,
        threshold: float | None,
        margin: float,
        extent: str,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, extent, False, edit, exclude, span_filter, label_map)
        validate_range(f"Component {name!r}", "threshold", threshold or 0, 0, 1)
        validate_range(f"Component {name!r}", "margin", margin, 0, 1)
        if blank := [label for label, text in labels.items() if not text.strip()]:
            raise WeakError(f"`labels` of {name!r}: describe {blank[0]!r}, or leave it out.")
        # spaCy doubles each dollar sign in a config that it saves.
        self.descriptions = {label: re.sub(r"\$+", "$", text) for label, text in labels.items()}
        self.threshold, self.margin = threshold, margin
        self.embeddings = Embeddings(encoder, cache, prompt)

    def clear(self) -> None:
        self.examples: dict[str, list[str]] = {}
        self._vectors: dict[str, Floats] = {}

    def __len__(self) -> int:
        return len(self.descriptions) + sum(map(len, self.examples.values()))

    def add_examples(self, examples: Any, label: str | None = None) -> None:
        """Add `{label: [text, ...]}`."""
        self.add(parse_entries(examples, label, f"The examples of {self.name!r}"))

    def add(self, entries: Iterable[Entry]) -> None:
        stripped = [(entry, get_entry_text(entry).strip()) for entry in entries]
        if blank := [entry for entry, text in stripped if not text]:
            raise WeakError(f"{blank[0].location}: an example is empty. Remove it.")
        for entry, text in stripped:
            self.examples.setdefault(entry.label, []).append(text)
        self._vectors = {}

    def get_vectors(self) -> dict[str, Floats]:
        """Return for each label a row for each distinct example and for its description."""
        if not self._vectors:
            texts = {label: set(examples) for label, examples in self.examples.items()}
            for label, description in self.descriptions.items():
                texts.setdefault(label, set()).add(description)
            self._vectors = {
                label: self._embed_examples(label, texts[label]) for label in sorted(texts)
            }
        return self._vectors

    def _embed_examples(self, label: str, texts: set[str]) -> Floats:
        words = [split_words(self.nlp.make_doc(text))[0] for text in sorted(texts)]
        vectors = self.embeddings.embed_texts(words)
        if not vectors.any():
            warnings.warn(
                f"Component {self.name!r} never votes {label!r}: the encoder "
                f"{self.embeddings.name!r} has no word pieces for its examples.",
                stacklevel=2,
            )
        return vectors

    @property
    def is_optimized(self) -> bool:
        return self.embeddings.int8_data is not None

    def optimize(self) -> bool:
        """Convert the encoder to int8, to be saved with the source. Return False if it was."""
        if self.is_optimized:
            return False
        self.embeddings.convert_to_int8()
        self._vectors = {}
        return True

    def get_external_fingerprint(self) -> Any:
        return self.embeddings.get_fingerprint()

    def get_data(self) -> dict[str, Any]:
        return {"examples": self.examples, "encoder": self.embeddings.int8_data}

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        data["encoder"] = None

    def set_data(self, data: dict[str, Any]) -> None:
        self.clear()
        self.add_examples(data["examples"])
        if data["encoder"]:
            self.embeddings.load_int8_data(data["encoder"])


@Language.factory(
    "weak_similar_texts",
    default_config={**EXAMPLE_DEFAULTS, "threshold": None, "margin": 0.08, **SOURCE_DEFAULTS},
)
class SimilarTexts(ExampleSource):
    """Votes for the most similar label, if that reaches `threshold` and leads by `margin`."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        labels: dict[str, str],
        encoder: str,
        prompt: str | None,
        cache: bool,
        threshold: float | None,
        margin: float,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        settings = labels, encoder, prompt, cache, threshold, margin
        super().__init__(nlp, name, *settings, "document", None, exclude, span_filter, label_map)

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        texts = {doc: words for doc in docs if len(self) and (words := split_words(doc)[0])}
        labels = self._classify_texts(list(texts.values())) if texts else []
        doc_labels = dict(zip(texts, labels, strict=True))
        for doc in docs:
            yield [(0, len(doc), label)] if (label := doc_labels.get(doc)) else []

    def _classify_texts(self, texts: list[list[str]]) -> list[str | None]:
        vectors, examples = self.embeddings.embed_texts(texts), self.get_vectors()
        label_scores = [score_by_centroid(vectors, rows) for rows in examples.values()]
        best, scores, margins = select_best_labels(label_scores)
        default = _TEXT_THRESHOLD if len(examples) > 1 else _SINGLE_LABEL_THRESHOLD
        threshold = default if self.threshold is None else self.threshold
        labels, accepted = list(examples), (scores >= threshold) & (margins >= self.margin)
        return [
            labels[i] if is_accepted else None
            for i, is_accepted in zip(best, accepted, strict=True)
        ]


@Language.factory(
    "weak_similar_phrases",
    default_config={
        **EXAMPLE_DEFAULTS,
        "threshold": None,
        "margin": 0.05,
        "extent": "match",
        "edit": None,
        **SOURCE_DEFAULTS,
    },
)
class SimilarPhrases(ExampleSource):
    """Votes on the phrases that are similar to one label's examples. Each phrase is embedded
    without its context, so that one vector serves all its occurrences."""

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        texts = list(map(split_words, docs))
        words = [word for doc_words, _ in texts for word in doc_words]
        tokens = [index for _, indices in texts for index in indices]
        offsets = np.cumsum([0, *(len(doc_words) for doc_words, _ in texts)])
        text_ends = offsets[1:].repeat(np.diff(offsets))
        roles = np.array([get_role(word, self.nlp.Defaults.stop_words) for word in words], int)
        starts, sizes = find_candidates(roles, text_ends)
        boundaries = find_run_boundaries(roles, text_ends, starts, sizes)
        mask = boundaries.all(1) | (sizes <= _MAX_PART_TOKENS)
        starts, ends, boundaries = starts[mask], (starts + sizes)[mask], boundaries[mask]
        is_run = boundaries.all(1)
        is_name = is_run & (roles[starts] == CAPITALISED) & (roles[ends - 1] == CAPITALISED)
        # Any word has a capital at the start of a sentence.
        previous_words = np.array(words, dtype=object)[starts - 1]
        starts_sentence = np.isin(starts, offsets) | np.isin(previous_words, _SENTENCE_ENDS)
        has_name_case = is_name & ~(starts_sentence & (ends - starts == 1))
        votes: list[list[Vote]] = [[] for _ in docs]
        if len(starts) and len(self):
            phrases = [tuple(words[start:end]) for start, end in zip(starts, ends, strict=True)]
            best, scores = self._score_phrases(phrases, is_run, is_name, has_name_case)
            labels, covered = list(self.get_vectors()), np.zeros(len(words), dtype=bool)
            scores = _boost_extensions(scores, ends * len(labels) + best, boundaries)
            for i in np.argsort(-scores, kind="stable")[: (scores >= 0).sum()]:
                if not covered[starts[i] : ends[i]].any():
                    covered[starts[i] : ends[i]] = True
                    vote = tokens[starts[i]], tokens[ends[i] - 1] + 1, labels[best[i]]
                    votes[offsets.searchsorted(starts[i], "right") - 1].append(vote)
        return iter(votes)

    def _score_phrases(
        self, phrases: list[_Phrase], is_run: Bools, is_name: Bools, has_name_case: Bools
    ) -> tuple[Ints, Floats]:
        """Return each phrase's best label index, and its similarity minus the threshold."""
        labels = list(self.get_vectors())
        has_examples = np.array([label in self.examples for label in labels])
        only_names = np.array(list(map(self._has_only_names, labels)))
        # These arrays have a row for each phrase, and a column for each label.
        uses_name_threshold = has_name_case[:, None] & (only_names | ~has_examples)
        thresholds = _PHRASE_THRESHOLDS[has_examples * 1, uses_name_threshold * 1]
        if self.threshold is not None:
            thresholds = np.full_like(thresholds, self.threshold)
        thresholds += _PART_PENALTY * ~is_run[:, None]
        is_allowed = is_name[:, None] | ~only_names
        is_allowed &= has_examples | ~self._find_description_phrases(phrases)[:, None]

        # Encode only the phrases that may pass, by an estimate from the vectors of their words.
        similarities, rows = np.zeros_like(thresholds), np.flatnonzero(is_allowed.any(1))
        estimates = self._compute_similarities([phrases[i] for i in rows], self._sum_word_vectors)
        may_pass = estimates >= thresholds[rows] - _ESTIMATE_TOLERANCE
        rows = rows[(may_pass & is_allowed[rows]).any(1)]
        similarities[rows] = self._compute_similarities(
            [phrases[i] for i in rows], self.embeddings.embed_texts
        )

        best, scores, margins = select_best_labels(list(similarities.T))
        cells = np.arange(len(phrases)), best
        is_eligible = (margins >= self.margin) & is_allowed[cells]
        return best, np.where(is_eligible, scores - thresholds[cells], -1)

    def _compute_similarities(
        self, phrases: list[_Phrase], embed_phrases: Callable[[Sequence[_Phrase]], Floats]
    ) -> Floats:
        """Return the similarity of each phrase (row) to each label (column)."""
        indices = {phrase: index for index, phrase in enumerate(dict.fromkeys(phrases))}
        examples = self.get_vectors().values()
        batch_scores = [
            np.column_stack([score_by_centroid_and_nearest(vectors, rows) for rows in examples])
            for vectors in map(embed_phrases, batched(indices, _BATCH_SIZE, strict=False))
        ]
        scores = np.vstack([np.empty((0, len(examples))), *batch_scores])
        return scores[[indices[phrase] for phrase in phrases]]

    def _sum_word_vectors(self, phrases: Sequence[_Phrase]) -> Floats:
        """Return for each phrase the normalized sum of its words' vectors, each encoded alone."""
        words = [word for phrase in phrases for word in phrase]
        indices = {word: index for index, word in enumerate(dict.fromkeys(words))}
        vectors = self.embeddings.embed_texts([[word] for word in indices])
        offsets = np.cumsum([0, *map(len, phrases[:-1])])
        sums = np.add.reduceat(vectors[[indices[word] for word in words]], offsets)
        norms = np.linalg.norm(sums, axis=1, keepdims=True)
        return sums / np.where(norms > 0, norms, 1)

    def _has_only_names(self, label: str) -> bool:
        examples = [remove_invisible(x).split() or [""] for x in self.examples.get(label, ())]
        return bool(examples) and all(x[0][:1].isupper() and not x[-1].islower() for x in examples)

    def _find_description_phrases(self, phrases: list[_Phrase]) -> Bools:
        """Mark phrases made of description words: "city" matches "a city", but names no city."""
        descriptions = self.nlp.make_doc(" ".join(self.descriptions.values()))
        words = set(map(str.lower, split_words(descriptions)[0]))
        words |= {word + "s" for word in words}
        return np.array([words.issuperset(map(str.lower, phrase)) for phrase in phrases])


def _boost_extensions(scores: Floats, end_keys: Ints, boundaries: Bools) -> Floats:
    """Prefer "colon cancer" if it is near the threshold and "cancer" passes it.

    `end_keys` is equal for phrases with the same last token and label.
    """
    starts_run = boundaries[:, 0]
    has_accepted_suffix = np.isin(end_keys, end_keys[~starts_run & (scores >= 0)])
    is_near = scores + _PART_PENALTY * ~boundaries.all(1) >= -_EXTENSION_TOLERANCE
    return scores + (starts_run & has_accepted_suffix & is_near)
