"""`weak_textcat`: a text classifier that learns from an aggregate."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, groupby
from operator import itemgetter
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from thinc.api import Model
lazy from scipy.special import expit, softmax
lazy from tqdm import tqdm

from ...errors import WeakError
from ...ml.shim import get_encoder_layers
from ...pipeline.end_model import EndModel
from ...tokens.aggregate import ScoredSpan
from ...tokens.doc_utils import hash_text, make_bare_copy
from ...tokens.gold import write_predicted_cats
from ...tokens.labels import validate_gold_labels
from ...tokens.whitespace import get_blank_mask
from .loss import SampleWeighter, TargetArrays, compute_class_loss, stack_targets, to_heads
from .network import compute_text_vectors, set_output
from .probe import LinearProbe, compute_pseudo_labels
from .targets import ClassTargets
lazy from ...task import Output
lazy from ...training.targets import get_gold_hash, read_targets
lazy from .task import ClassTask

_TRAINING_WORDS = 2000  # of one text at a time, since the gradient takes 0.2 MB a word
_PREDICTED_WORDS = 10_000  # at a time
_LOSS_DIVISOR = 32  # texts
_GOLD_RATE_FACTOR = 2.0  # of the encoder's learning rate, if every example is gold


@Language.factory(
    "weak_textcat",
    assigns=["doc.cats"],
    default_config={
        "model": {
            "@architectures": "spacy_weak.Classifier.v1",
            "encoder": {
                "@architectures": "spacy_weak.Encoder.v1",
                "learn_rate": 1e-4,
                "hidden_share": 0.15,
            },
        },
        "multilabel": None,
        "rounds": 3,
        "scorer": {"@scorers": "spacy_weak.textcat_scorer.v1"},
    },
    default_score_weights={"cats_score": 1.0, "cats_f_per_type": None},
)
def make_textcat(
    nlp: Language,
    name: str,
    model: Model,
    multilabel: bool | None,
    rounds: int,
    scorer: Callable | None,
) -> "Textcat":
    textcat = Textcat(nlp.vocab, model, name, scorer=scorer, multilabel=multilabel)
    textcat.rounds = rounds
    return textcat


class Textcat(EndModel):
    fine_tuning_budget = 270
    rounds: int
    _weighter: SampleWeighter | None = None
    _pseudo_labels: Mapping[str, TargetArrays] = frozendict()  # by text hash

    @property
    def multilabel(self) -> bool:
        return bool(self.cfg["multilabel"])

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        examples = list(get_examples())
        distinct = {id(example): example for example in examples if len(example.predicted)}
        items = [_read_targets(example.reference) for example in distinct.values()]
        if self.cfg["multilabel"] is None:
            self.cfg["multilabel"] = _is_multilabel(items)
        for label in _infer_labels(items) if labels is None else labels:
            self.add_label(label)
        self._validate_targets(items)
        self._weighter = SampleWeighter(self.labels, self.multilabel, items)
        self.plan_training(examples, nlp)
        self.model.set_dim("nO", len(self.labels))
        docs = [_crop_doc(example.predicted) for example in distinct.values()]
        self.model.initialize(X=docs[:10])
        if get_encoder_layers(self.model):
            repeats = Counter(map(id, examples))
            counts = np.array([repeats[key] for key in distinct])
            targets = self._initialize_from_probe(docs, items, counts)
            keys = (hash_text(example.reference) for example in distinct.values())
            self._pseudo_labels = dict(
                zip(keys, map(TargetArrays, *targets, strict=True), strict=True)
            )

    def _start_training(self, examples: Sequence[Example]) -> None:
        super()._start_training(examples)
        if all(get_gold_hash(example.reference) for example in examples):
            # Gold has no rule to memorize, and a masked word may be the one that decides the class.
            layer: Any
            for layer in get_encoder_layers(self.model):
                layer.attrs["hidden_share"] = 0.0
                layer.shims[0].learn_rate *= _GOLD_RATE_FACTOR

    def _initialize_from_probe(
        self, docs: list[Doc], items: list[ClassTargets], repeats: np.ndarray
    ) -> TargetArrays:
        """Fit the output layer on the frozen encoder, and return the pseudo-labels."""
        batches = tqdm(list(_batch_by_words(docs)), "Reading the texts", delay=2, leave=False)
        vectors = np.concatenate([compute_text_vectors(self.model, batch) for batch in batches])
        targets = weak = stack_targets(map(self._make_weak_row, items))

        def fit_probe(targets: TargetArrays) -> LinearProbe:
            weight = targets.weight * repeats[:, None]
            return LinearProbe.fit(vectors, targets._replace(weight=weight), self.multilabel)

        probe = fit_probe(weak)
        for _ in range(0 if self.multilabel else self.rounds):
            targets = compute_pseudo_labels(items, self.labels, weak, probe.compute_logits(vectors))
            probe = fit_probe(targets)
        set_output(self.model, probe.weights, probe.bias)
        return targets

    def _validate_targets(self, items: Sequence[ClassTargets]) -> None:
        supported = {x for item in items for x, value in item.gold.cats.items() if value}
        validate_gold_labels(supported, self.labels, allow_unknown=False)
        supported.update(label for item in items for label in item.accepted)
        if not supported:
            raise WeakError(
                f"{self.name!r} has no text with a class to learn from. See which labelling "
                f"functions fire with `spacy weak report`."
            )
        if len(supported) == 1 and not self.multilabel:
            raise WeakError(
                f"Every labelled text is {supported.pop()!r}, so {self.name!r} has nothing to tell "
                f"apart. Add a rule for another class, or set `default_label` in the label model."
            )

    def predict(self, docs: Sequence[Doc]) -> np.ndarray:
        """Return probabilities of shape (texts, labels); 0 for a text without words."""
        scores = np.zeros((len(docs), len(self.labels)))
        has_words = [not get_blank_mask(doc).all() for doc in docs]
        filled = list(compress(docs, has_words))
        logits = [
            self.model.ops.to_numpy(super(Textcat, self).predict(batch))
            for batch in _batch_by_words(filled)
        ]
        if logits:
            scores[has_words] = self._to_probabilities(np.concatenate(logits))
        return scores

    def _to_probabilities(self, logits: np.ndarray) -> np.ndarray:
        logits = logits.astype(float)
        return expit(logits) if self.multilabel else softmax(logits, axis=1)

    def set_annotations(self, docs: Sequence[Doc], scores: Any) -> None:
        for doc, row in zip(docs, scores.tolist(), strict=True):
            write_predicted_cats(doc, dict(zip(self.labels, row, strict=True)))

    def predict_candidates(self, docs: Sequence[Doc]) -> list[list[ScoredSpan]]:
        return [
            [ScoredSpan(0, len(doc), *pair) for pair in zip(self.labels, row, strict=True)]
            for doc, row in zip(docs, self.predict(docs).tolist(), strict=True)
        ]

    def write_candidates(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        write_predicted_cats(doc, {span.label: span.score for span in candidates})

    def filter_training_examples(self, examples: list[Example]) -> list[Example]:
        return [
            Example(_crop_doc(x.predicted), x.reference)
            for x in examples
            if self._has_training_signal(x)
        ]

    def _has_training_signal(self, example: Example) -> bool:
        row = self._get_target_row(example)
        return bool(len(example.predicted) and (row.weight.any() or not row.allowed.all()))

    def _get_target_row(self, example: Example) -> TargetArrays:
        weak = self._make_weak_row(_read_targets(example.reference))
        return (
            weak
            if weak.is_gold.any()
            else self._pseudo_labels.get(hash_text(example.reference), weak)
        )

    def _make_weak_row(self, item: ClassTargets) -> TargetArrays:
        return (self._weighter or SampleWeighter(self.labels, self.multilabel, [])).make_row(item)

    def get_loss(self, examples: Iterable[Example], scores: Any) -> tuple[float, Any]:
        """`scores` are logits."""
        probabilities = self._to_probabilities(self.model.ops.to_numpy(scores))
        targets = stack_targets(map(self._get_target_row, examples))
        loss, gradient = compute_class_loss(to_heads(probabilities, self.multilabel), targets)
        by_label: Any = gradient[:, :, 1] if self.multilabel else gradient[:, 0]
        return loss / _LOSS_DIVISOR, self.model.ops.asarray2f(by_label / _LOSS_DIVISOR)

    def get_output(self) -> Output:
        return Output(ClassTask(), ClassTask.score_key, self.labels, None, not self.multilabel)


def _read_targets(reference: Doc) -> ClassTargets:
    return read_targets(reference, ClassTask())


def _infer_labels(items: Sequence[ClassTargets]) -> list[str]:
    """Return the label model's labels; without one, the gold's."""
    weak = next((item.labels for item in items if item.labels), None)
    return list(weak or sorted({label for item in items for label in item.gold.cats}))


def _is_multilabel(items: Sequence[ClassTargets]) -> bool:
    if weak := [item.is_multilabel for item in items if item.labels]:
        return weak[0]
    golds = [item.gold for item in items if item.gold.has_classes]
    return any(len(gold.get_positive_classes()) != 1 for gold in golds)


def _crop_doc(doc: Doc) -> Doc:
    """Return the Doc; if it is very long, a random crop of it."""
    if len(doc) <= _TRAINING_WORDS:
        return doc
    start = random.randint(0, len(doc) - _TRAINING_WORDS)
    return make_bare_copy(doc[start : start + _TRAINING_WORDS])


def _batch_by_words(docs: Sequence[Doc]) -> Iterable[list[Doc]]:
    """Yield consecutive batches whose vectors fit in memory."""
    batch_indices = np.cumsum([len(doc) for doc in docs]) // _PREDICTED_WORDS
    for _, batch in groupby(zip(batch_indices, docs, strict=True), itemgetter(0)):
        yield [doc for _, doc in batch]
