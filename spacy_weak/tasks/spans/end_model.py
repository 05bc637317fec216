"""`weak_tagger`: an entity tagger that learns from an aggregate."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer

from ...errors import WeakError, validate_range
from ...pipeline.end_model import EndModel
from ...tokens.aggregate import POSTERIOR_ATTR, ScoredSpan, write_scored_spans
from ...tokens.doc_utils import hash_text
from ...tokens.gold import write_predicted_ents
from ...tokens.whitespace import get_blank_mask
from ...util.stored_fields import deserialize_dataclass, serialize_dataclass
from .tags import compute_likelihoods, decode_spans, select_disjoint
from .targets import SpanTargets
from .thresholds import AgreementStats, compute_agreement
lazy from ...task import Output
lazy from ...training.targets import read_targets
lazy from .task import SpanTask

# The holdout set measures the agreement with the label model, and is trained on afterwards.
_HOLDOUT_FRACTION, _HOLDOUT_MAX_TOKENS, _HOLDOUT_EVAL_PROGRESS = 1 / 7, 20_000, 0.65


@Language.factory(
    "weak_tagger",
    assigns=["doc.ents", "doc.spans", "token.ent_iob", "token.ent_type"],
    default_config={
        "model": {
            "@architectures": "spacy_weak.Tagger.v1",
            "encoder": {"@architectures": "spacy_weak.Encoder.v1", "hidden_share": 0.1},
        },
        "missed": 0.05,
        "threshold": 0.6,
        "scorer": {"@scorers": "spacy_weak.span_scorer.v1"},
    },
    default_score_weights={"ents_f": 1.0, "ents_p": 0.0, "ents_r": 0.0, "ents_per_type": None},
)
def make_tagger(
    nlp: Language,
    name: str,
    model: Model,
    missed: float,
    threshold: float,
    scorer: Callable | None,
) -> "Tagger":
    return Tagger(nlp.vocab, model, name, missed=missed, threshold=threshold, scorer=scorer)


class Tagger(EndModel):
    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str,
        *,
        missed: float,
        threshold: float,
        scorer: Callable | None,
    ) -> None:
        validate_range(f"Component {name!r}", "missed", missed, 0, 1, include_maximum=False)
        super().__init__(vocab, model, name, scorer=scorer, exam={})
        self.missed, self.threshold = missed, threshold
        self._holdout_docs: dict[str, Doc] = {}

    @property
    def exam(self) -> AgreementStats:
        """The agreement with the label model on the holdout set."""
        return (
            deserialize_dataclass(AgreementStats, self.cfg["exam"])
            if self.cfg["exam"]
            else AgreementStats()
        )

    def get_output(self) -> Output:
        return Output(SpanTask(), SpanTask.score_key, self.labels)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        labels: Sequence[str] | None = None,
    ) -> None:
        examples = list(get_examples())
        docs = list(dict.fromkeys(example.reference for example in examples))
        all_targets = list(map(_read_targets, docs))
        for label in _infer_labels(all_targets) if labels is None else labels:
            self.add_label(label)
        if not self.labels:
            raise WeakError(
                f"{self.name!r} has no entity to learn from. See which labelling functions fire "
                f"with `spacy weak report`."
            )
        self.plan_training(examples, nlp)
        self._holdout_docs = {} if self.progress is None else _select_holdout_docs(docs)
        self.model.set_dim("nO", 2 * len(self.labels) + 1)
        self.model.initialize(X=[example.predicted for example in islice(examples, 10)])

    def filter_training_examples(self, examples: list[Example]) -> list[Example]:
        if not self._holdout_docs:
            return examples
        return [eg for eg in examples if hash_text(eg.reference) not in self._holdout_docs]

    def finish_update(self, sgd: Optimizer) -> None:
        super().finish_update(sgd)
        if self._holdout_docs and (self.progress or 0) >= _HOLDOUT_EVAL_PROGRESS:
            docs, self._holdout_docs = list(self._holdout_docs.values()), {}
            predicted = [
                spans for batch in minibatch(docs, 500) for spans in self.predict_candidates(batch)
            ]
            self.cfg["exam"] = serialize_dataclass(
                compute_agreement(list(map(_read_targets, docs)), predicted)
            )

    def get_loss(self, examples: Iterable[Example], scores: Any) -> tuple[float, Any]:
        """Return the mean negative log-likelihood of the targets per token, and its gradient."""
        weak = self.model.ops.asarray2f(np.concatenate(list(map(self._get_likelihoods, examples))))
        weak[np.concatenate([get_blank_mask(example.predicted) for example in examples])] = 1
        joint = scores * weak + 1e-30 * weak
        likelihood = joint.sum(axis=1, keepdims=True)
        return -float(self.model.ops.xp.log(likelihood).mean()), (
            scores - joint / likelihood
        ) / len(weak)

    def _get_likelihoods(self, example: Example) -> np.ndarray:
        reference = example.reference
        table = compute_likelihoods(
            _read_targets(reference), len(reference), self.labels, self.missed
        )
        if np.array_equal(example.predicted.to_array("ORTH"), reference.to_array("ORTH")):
            return table
        # Where the tokens differ, only those that align one to one have targets.
        aligned = np.ones((len(example.predicted), table.shape[1]), dtype=np.float32)
        alignment = example.alignment
        for token in np.flatnonzero(alignment.x2y.lengths == 1).tolist():
            if alignment.y2x.lengths[other := alignment.x2y[token].item()] == 1:
                aligned[token] = table[other]
        return aligned

    def set_annotations(self, docs: Sequence[Doc], scores: Any) -> None:
        for doc, spans in zip(docs, self._decode_spans(docs, scores), strict=True):
            self.write_candidates(doc, spans)

    def predict_candidates(self, docs: Sequence[Doc]) -> list[list[ScoredSpan]]:
        return self._decode_spans(docs, self.predict(docs))

    def write_candidates(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        chosen = select_disjoint(span for span in candidates if span.score >= self.threshold)
        write_entities(doc, self.name, chosen, **{POSTERIOR_ATTR: list(map(list, candidates))})

    def _decode_spans(self, docs: Sequence[Doc], scores: Any) -> list[list[ScoredSpan]]:
        """Decode spans from the rows of the tokens that are not blank."""
        masks = [~get_blank_mask(doc) for doc in docs]
        indices = [np.flatnonzero(mask).tolist() for mask in masks]
        tags = self.model.ops.to_numpy(scores)[np.fromiter(chain(*masks), dtype=bool)]
        decoded = decode_spans(tags, list(map(len, indices)), self.labels)
        return [
            [ScoredSpan(tokens[start], tokens[end - 1] + 1, *rest) for start, end, *rest in spans]
            for tokens, spans in zip(indices, decoded, strict=True)
        ]


def _infer_labels(all_targets: Sequence[SpanTargets]) -> list[str]:
    """Return the label model's labels, then the entities' other labels; nothing without an entity.

    A label that no source gives is included, because fine-tuning on gold can't add it later.
    """
    entity_labels = sorted({span.label for targets in all_targets for span in targets.entities})
    weak_labels = next((targets.labels for targets in all_targets if targets.labels), ())
    return list(dict.fromkeys([*weak_labels, *entity_labels])) if entity_labels else []


def _select_holdout_docs(docs: Sequence[Doc]) -> dict[str, Doc]:
    """Select Docs without gold, keyed by text hash so that duplicates are held out together."""
    weak = {hash_text(doc): doc for doc in docs if not _read_targets(doc).has_gold}
    remaining_tokens = min(_HOLDOUT_FRACTION * sum(map(len, weak.values())), _HOLDOUT_MAX_TOKENS)
    return {
        key: weak[key]
        for key in sorted(weak)
        if (remaining_tokens := remaining_tokens - len(weak[key])) >= 0
    }


def _read_targets(reference: Doc) -> SpanTargets:
    return read_targets(reference, SpanTask())


def write_entities(doc: Doc, name: str, entities: Sequence[ScoredSpan], **attrs: Any) -> None:
    """Write `doc.ents`, and the same spans with their scores as `doc.spans[name]`."""
    write_scored_spans(doc, name, entities, attrs)
    write_predicted_ents(doc, name)
