"""Text classifiers with one interface: Docs in, and a probability for each Doc and label out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.util import registry
lazy from scipy.special import expit, softmax

from ..errors import WeakError, describe_doc
from ..ml.huggingface import Transformer
from ..ml.spacy_models import Lazy, get_batch_size, load_pipeline
from ..tokens.doc_utils import get_text

Scores = Mapping[str, float]
Classifier = Callable[[Sequence[Doc]], Iterable[Scores]]


def _make_scores(labels: Iterable[Any], rows: np.ndarray) -> list[Scores]:
    names = list(map(str, labels))
    return [dict(zip(names, row, strict=True)) for row in rows.tolist()]


@registry.misc("spacy_weak.Textcat.v1")
class Textcat:
    """The `cats` that a spaCy pipeline predicts or, with no `model`, those already on the Doc."""

    def __init__(self, model: str | None = None) -> None:
        self.model_name = model
        self.model = Lazy(load_pipeline, model)

    def __call__(self, docs: Sequence[Doc]) -> list[Scores]:
        if self.model_name is not None:
            docs = list(self.model().pipe(map(get_text, docs), batch_size=get_batch_size(docs)))
        for doc in docs:
            if not doc.cats:
                raise WeakError(f"No textcat component has set the `cats` of {describe_doc(doc)}.")
        return [doc.cats for doc in docs]


@registry.misc("spacy_weak.Sklearn.v1")
class Sklearn:
    """A fitted estimator that takes texts. `load()`, or `load(path)`, returns it."""

    def __init__(self, load: Callable[..., Any], path: str | None = None) -> None:
        self.model_name = path
        self.model = Lazy(load) if path is None else Lazy(load, path)

    def __call__(self, docs: Sequence[Doc]) -> list[Scores]:
        estimator, texts = self.model(), list(map(get_text, docs))
        if hasattr(estimator, "predict_proba"):
            return _make_scores(estimator.classes_, np.asarray(estimator.predict_proba(texts)))
        predicted = np.asarray(estimator.predict(texts))
        if predicted.ndim == 2:  # multi-label
            return _make_scores(estimator.classes_, predicted)
        return [{str(label): 1.0} for label in predicted.tolist()]


@registry.misc("spacy_weak.HuggingFace.v1")
class HuggingFace:
    """A Hugging Face sequence classifier."""

    def __init__(
        self, model: str, device: str = "cpu", window: int = 512, batch_size: int = 16
    ) -> None:
        self.model_name = model
        self.model = Lazy(Transformer, model, "SequenceClassification", device, window, batch_size)

    def __call__(self, docs: Sequence[Doc]) -> list[Scores]:
        model = self.model()
        logits = model.classify_texts(list(map(get_text, docs)))
        is_multilabel = model.model.config.problem_type == "multi_label_classification"
        independent = is_multilabel or len(model.labels) == 1
        return _make_scores(
            model.labels, expit(logits) if independent else softmax(logits, axis=-1)
        )


@registry.misc("spacy_weak.ZeroShot.v1")
class ZeroShot(HuggingFace):
    """An entailment model that scores `template`, filled with each label, as a hypothesis."""

    def __init__(
        self,
        model: str,
        labels: Sequence[str],
        template: str = "This text is about {}.",
        multi_label: bool = False,
        device: str = "cpu",
        window: int = 512,
        batch_size: int = 16,
    ) -> None:
        super().__init__(model, device, window, batch_size)
        if "{}" not in template:
            raise WeakError(f"`template` needs {{}} as the label's placeholder; got {template!r}.")
        self.labels = labels
        self.hypotheses = [template.replace("{}", label) for label in labels]
        self.multi_label = multi_label or len(labels) == 1

    def __call__(self, docs: Sequence[Doc]) -> list[Scores]:
        model = self.model()
        entails, contradicts = (
            self._find_label_index(model, "entail"),
            self._find_label_index(model, "contra", "not"),
        )
        premises = [get_text(doc) for doc in docs for _ in self.labels]
        logits = model.classify_texts(premises, self.hypotheses * len(docs))
        logits = logits.reshape(len(docs), len(self.labels), -1)
        if self.multi_label:
            return _make_scores(self.labels, expit(logits[..., entails] - logits[..., contradicts]))
        return _make_scores(self.labels, softmax(logits[..., entails], axis=-1))

    def _find_label_index(self, model: Transformer, *prefixes: str) -> int:
        for index, label in enumerate(model.labels):
            if label.lower().startswith(prefixes):
                return index
        raise WeakError(
            f"{self.model_name!r} is not an entailment model: its labels are {model.labels}."
        )
