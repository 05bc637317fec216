"""`weak_model`, `weak_transformer` and `weak_classifier`: another model's predictions as votes."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span

from ...errors import SetupError, WeakError, describe_doc, format_suggestion, validate_range
from ...functions.classifiers import Classifier, HuggingFace, Scores, Sklearn, Textcat, ZeroShot
from ...matcher.overlaps import merge_adjacent
from ...matcher.patterns import Aligner
from ...matcher.span_filters import SpanEdit
from ...ml.huggingface import Transformer
from ...ml.spacy_models import Lazy, get_batch_size, load_pipeline
from ...ml.truecase import estimate_forms, read_forms, truecase_text
from ...ml.words import split_words
from ...tokens.doc_utils import get_text, require_annotation
from ...tokens.labels import VETO, convert_tags_to_spans, is_veto
from ...tokens.votes import Vote
from ...util.fingerprints import fingerprint_object, fingerprint_pipeline, fingerprint_transformer
from .predictions import PredictionCache
from .source import SOURCE_DEFAULTS, Source, SpanFilter

# Texts in one call of a user's classifier. Small, since a failure repeats the whole call.
_CLASSIFIER_BATCH_SIZE = 8
_TAGGING_VERSION = 2  # part of each cache key: increment it when the same words give other tags


class ModelSource(Source):
    """Runs the named model on the text, or with `truecase` on a copy with restored case."""

    predictions: PredictionCache

    def __init__(
        self,
        nlp: Language,
        name: str,
        model: str | None,
        truecase: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map, edit)
        self.model_name = model
        self.truecase = truecase
        self.forms: dict[str, str] = {}
        self.predictions = PredictionCache(self.get_model_key)

    def get_model_key(self) -> Any:
        """Return what the predictions depend on besides the text, or None if that is unknown."""
        raise NotImplementedError

    def get_external_fingerprint(self) -> Any:
        return self.predictions.get_key()

    def initialize(
        self, get_examples: Any = None, *, nlp: Language | None = None, path: str | None = None
    ) -> None:
        """Learn each word's most frequent casing from the file at `path`."""
        if path is not None:
            self.forms = read_forms(Path(path))

    def learn_case(self, texts: Iterable[str]) -> None:
        """Learn each word's most frequent casing from well-cased `texts`."""
        self.forms = estimate_forms(texts)

    def get_input_text(self, doc: Doc) -> str:
        if not self.truecase:
            return get_text(doc)
        if not self.forms:
            raise WeakError(
                f"To truecase, {self.name!r} needs well-cased texts. Call its `learn_case`, or "
                f"set `path` under [initialize.components.{self.name}]."
            )
        return truecase_text(doc, self.forms)

    def get_data(self) -> dict[str, Any]:
        return {"forms": self.forms}

    def set_data(self, data: dict[str, Any]) -> None:
        self.forms = data["forms"]


@Language.factory(
    "weak_model",
    default_config={
        "model": None,
        "enable": [],
        "spans_key": None,
        "alignment_mode": "expand",
        "truecase": False,
        "edit": None,
        **SOURCE_DEFAULTS,
    },
)
class PipelineSource(ModelSource):
    """Votes the entities of a spaCy pipeline or, with no model, those already on the Doc."""

    aligner: Aligner

    def __init__(
        self,
        nlp: Language,
        name: str,
        model: str | None,
        enable: list[str],
        spans_key: str | None,
        alignment_mode: str,
        truecase: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, model, truecase, edit, exclude, span_filter, label_map)
        if self.model_name is None and (enable or self.truecase):
            raise WeakError(f"{name!r} sets `enable` or `truecase`, which need a `model`.")
        self.model = Lazy(load_pipeline, self.model_name, enable)
        self.enable = list(enable)
        self.spans_key = spans_key
        self.aligner = Aligner(name, alignment_mode)

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[Iterable[Vote]]:
        if self.model_name is None:
            for doc in docs:
                yield [(span.start, span.end, span.label_) for span in self._get_spans(doc)]
            return
        outputs = self.predictions.predict_docs(
            docs, self.get_input_text, self._predict, get_batch_size(docs)
        )
        for doc, spans in zip(docs, outputs, strict=True):
            yield self.aligner(doc, list(map(tuple, spans)))

    def _predict(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        for copy in self.model().pipe(map(self.get_input_text, docs), batch_size=len(docs)):
            yield [(span.start_char, span.end_char, span.label_) for span in self._get_spans(copy)]

    def get_model_key(self) -> Any:
        files = self.model_name and fingerprint_pipeline(self.model_name)
        return files and [files, self.enable, self.spans_key]

    def list_input_groups(self) -> list[str]:
        return [*super().list_input_groups(), *filter(None, [self.spans_key])]

    def get_external_fingerprint(self) -> Any:
        # Upstream fingerprints cover `doc.ents`, but any source may write a span group.
        reads_entities = self.model_name is None and self.spans_key is None
        return "" if reads_entities else super().get_external_fingerprint()

    def _get_spans(self, doc: Doc) -> Iterable[Span]:
        if self.spans_key is None:
            require_annotation(doc, "ENT_IOB", repr(self.name))
            return doc.ents
        if len(doc) and self.spans_key not in doc.spans:
            raise WeakError(
                f"{self.name!r} reads the span group {self.spans_key!r}, which {describe_doc(doc)} "
                f"lacks. {format_suggestion(self.spans_key, doc.spans)}"
            )
        return doc.spans.get(self.spans_key, ())


@Language.factory(
    "weak_transformer",
    default_config={
        "device": "cpu",
        "window": 256,
        "batch_size": 8,
        "join": False,
        "truecase": False,
        "edit": None,
        **SOURCE_DEFAULTS,
    },
)
class TransformerSource(ModelSource):
    """Votes the spans of a Hugging Face token classifier."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        model: str,
        device: str,
        window: int,
        batch_size: int,
        join: bool,
        truecase: bool,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, model, truecase, edit, exclude, span_filter, label_map)
        self.join = join
        self.window = window
        self.batch_size = batch_size
        self.model = Lazy(
            Transformer, self.model_name, "TokenClassification", device, window, batch_size
        )

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[Iterable[Vote]]:
        outputs = self.predictions.predict_docs(
            docs, self._get_words, self._predict, self.batch_size
        )
        for doc, spans in zip(docs, outputs, strict=True):
            _, indices = self._split_words(doc)
            votes = [(indices[start], indices[end - 1] + 1, label) for start, end, label in spans]
            yield merge_adjacent(doc, votes) if self.join else votes

    def _split_words(self, doc: Doc) -> tuple[list[str], list[int]]:
        text = self.get_input_text(doc)
        return split_words(doc, [text[token.idx : token.idx + len(token)] for token in doc])

    def _get_words(self, doc: Doc) -> list[str]:
        return self._split_words(doc)[0]

    def _predict(self, docs: Sequence[Doc]) -> list[list[Vote]]:
        texts = list(map(self._get_words, docs))
        tags = iter(self.model().tag_words(list(filter(None, texts))) if any(texts) else ())
        return [convert_tags_to_spans(next(tags)) if words else [] for words in texts]

    def get_model_key(self) -> Any:
        files = fingerprint_transformer(str(self.model_name))
        return files and [files, self.window, _TAGGING_VERSION]


@Language.factory(
    "weak_classifier",
    default_config={
        "threshold": 0.5,
        "veto_below": 0.0,
        "neutral": None,
        "version": None,
        **SOURCE_DEFAULTS,
    },
)
class ClassifierSource(Source):
    """Votes on the whole text for the labels whose probability reaches `threshold`."""

    predictions: PredictionCache

    def __init__(
        self,
        nlp: Language,
        name: str,
        classifier: Classifier,
        threshold: float,
        veto_below: float,
        neutral: str | None,
        version: str | int | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter)
        validate_range(f"Component {name!r}", "threshold", threshold, 0, 1)
        validate_range(f"Component {name!r}", "veto_below", veto_below, 0, 1)
        self.classifier = classifier
        self.threshold = threshold
        self.veto_below = veto_below
        self.neutral = neutral
        # Applied before the threshold, so that "4 stars" and "5 stars" add up to one label.
        self.class_map = label_map
        self.version = version
        self.predictions = PredictionCache(self.get_model_key)

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[Iterable[Vote]]:
        texts = [doc for doc in docs if len(doc)]
        batch_size = self._get_batch_size(texts)
        outputs = iter(self.predictions.predict_docs(texts, get_text, self._predict, batch_size))
        for doc in docs:
            labels = self._select_labels(dict(next(outputs))) if len(doc) else []
            yield [(0, len(doc), label) for label in labels]

    def _predict(self, docs: Sequence[Doc]) -> list[list[tuple[str, float]]]:
        try:
            results = zip(docs, self.classifier(docs), strict=True)
            return [[(x, float(score)) for x, score in scores.items()] for _, scores in results]
        except SetupError:
            raise
        except Exception as error:
            location = describe_doc(docs[0]) + (" or another of its batch" if len(docs) > 1 else "")
            raise WeakError(
                f"The classifier {self.name!r} failed on {location}: {error}"
            ) from error

    def _get_batch_size(self, docs: Sequence[Doc]) -> int:
        if isinstance(self.classifier, Textcat):
            return get_batch_size(docs)
        if isinstance(self.classifier, HuggingFace):
            return self.classifier.model.args[-1]
        return _CLASSIFIER_BATCH_SIZE

    def get_model_key(self) -> Any:
        """Return what the scores depend on besides the text, or None if that is unknown."""
        classifier: Any = self.classifier
        if self.version is not None:
            block = self.nlp.config.interpolate()["components"].get(self.name, {})
            return [os.getcwd(), self.name, self.version, block.get("classifier")]
        if type(classifier) is Sklearn:
            return fingerprint_object(classifier.model())
        if type(classifier) is Textcat:
            return classifier.model_name and fingerprint_pipeline(classifier.model_name)
        if type(classifier) in (HuggingFace, ZeroShot):
            files = fingerprint_transformer(classifier.model_name)
            settings = {k: v for k, v in vars(classifier).items() if not isinstance(v, Lazy)}
            return files and [files, classifier.model.args[1:], settings]
        return None

    def get_external_fingerprint(self) -> Any:
        # An estimator's key would mean loading it, and its `load` runs again anyway.
        return None if isinstance(self.classifier, Sklearn) else self.predictions.get_key()

    def _select_labels(self, scores: Scores) -> list[str]:
        is_exclusive = abs(sum(scores.values()) - 1) < 1e-4
        merged: dict[str | None, float] = defaultdict(float)
        for old, score in scores.items():
            new = self.class_map.get(old, old)
            merged[new] = merged[new] + score if is_exclusive else max(merged[new], score)
        selected = [label for label, score in merged.items() if score >= self.threshold]
        if is_exclusive:
            best = [label for label in selected if merged[label] == max(merged.values())]
            selected = best if len(best) == 1 else []
        selected = selected or [self.neutral]
        unlikely = [
            x for x, score in merged.items() if score < self.veto_below and x not in selected
        ]
        return [*filter(None, selected), *(VETO + x for x in unlikely if x and not is_veto(x))]
