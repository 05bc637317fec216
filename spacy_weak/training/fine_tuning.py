"""Fine-tuning an end model on gold, and its predictions for gold that it has not learned from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import sqrt
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import fix_random_seed, registry

from ..ml.shim import get_encoder_layers
from ..tokens.doc_utils import make_bare_copy
from ..ty import TrainableEndModel
from .loop import make_batcher
from .targets import get_gold_hash

FOLD_COUNT = 2
_BATCH_WORDS = 160
_MIN_PASSES, _MAX_PASSES = 3, 12
# With fewer examples, the learning rates shrink in proportion, so that a few cannot undo the rest.
_FULL_RATE_EXAMPLES = 40


def assign_folds(text_hashes: Sequence[str]) -> dict[str, int]:
    """Return the cross-fitting fold of each gold text, whatever the order of `text_hashes`."""
    return {key: index % FOLD_COUNT for index, key in enumerate(sorted(set(text_hashes)))}


def fine_tune_with_folds(
    load_pipeline: Callable[[], tuple[Language, TrainableEndModel]],
    references: Sequence[Doc],
    gold_docs: Mapping[str, Doc],
    report_progress: Callable[[float], None],
) -> Language:
    """Fine-tune a pipeline on all `references`, and store its out-of-fold predictions in it.

    load_pipeline: returns a new copy of the pipeline that was trained on the weak labels.
    gold_docs: the whole texts that `references` are chunks of, by text hash.
    """
    folds = assign_folds([str(get_gold_hash(doc)) for doc in references])
    gold_words, done_fraction = sum(map(len, references)), 0.0
    rate_factor = min(len(references) / _FULL_RATE_EXAMPLES, 1.0)

    def train_without(fold: int | None) -> tuple[Language, TrainableEndModel]:
        nonlocal done_fraction
        nlp, end_model = load_pipeline()
        passes = end_model.fine_tuning_budget / sqrt(gold_words)
        passes = round(min(max(passes, _MIN_PASSES), _MAX_PASSES))
        docs = [doc for doc in references if folds[str(get_gold_hash(doc))] != fold]
        for word_count in _fine_tune(nlp, end_model, docs, passes, rate_factor) if docs else ():
            done_fraction += word_count / (FOLD_COUNT * passes * gold_words)
            report_progress(done_fraction)
        return nlp, end_model

    predictions: dict[str, list[Any]] = {}
    for fold in range(FOLD_COUNT):
        held_out = {key: gold_docs[key] for key, index in folds.items() if index == fold}
        predictions |= train_without(fold)[1].export_predictions(held_out)
    nlp, end_model = train_without(None)
    end_model.cfg["held_out_predictions"] = predictions
    return nlp


def _fine_tune(
    nlp: Language,
    end_model: TrainableEndModel,
    references: Sequence[Doc],
    passes: int,
    rate_factor: float,
) -> Iterator[int]:
    """Train with the pipeline's `[training]` settings. Yield the number of words of each step."""
    config = nlp.config.interpolate()["training"]
    fix_random_seed(config["seed"] or 0)
    optimizer = registry.resolve({"optimizer": config["optimizer"]})["optimizer"]
    optimizer.learn_rate *= rate_factor
    layer: Any
    for layer in get_encoder_layers(end_model.model):
        layer.shims[0].learn_rate *= rate_factor
    examples = [Example(make_bare_copy(doc), doc) for doc in references]
    make_batches = make_batcher(_BATCH_WORDS)
    batches = [batch for _ in range(passes) for batch in make_batches(examples)]
    batches = batches[: config["max_steps"] or None]
    end_model.plan_fine_tuning(examples, len(batches))
    for batch in batches:
        nlp.update(batch, drop=config["dropout"], sgd=optimizer)
        yield sum(map(len, batch))
