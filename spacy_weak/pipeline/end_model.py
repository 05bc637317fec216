"""The base class of the trainable components: labels, training progress and serialization."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import srsly
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import ensure_path, minibatch
from spacy.vocab import Vocab
from thinc.api import Model, Optimizer

from ..errors import WeakError, check_format_version
from ..ml.checkpoints import has_extra
from ..ml.serialization import deserialize_model, serialize_model
from ..ml.shim import get_encoder_layers, get_encoder_shims
from ..tokens.aggregate import ScoredSpan
from ..tokens.doc_utils import make_bare_copy
from ..util.atomic import write_atomically
lazy from ..task import Output
lazy from ..tokens.alignment import to_nonspace_offsets, to_token_offsets
lazy from ..training.targets import get_gold_hash

FORMAT_VERSION = 2
_SETTINGS_FILE = "student.json"
_PREDICTION_BATCH_SIZE = 100  # texts
_FALLBACK_NOTICE = (
    "The model is spaCy's own small network, since the `transformers` extra is not installed. "
    "A pretrained encoder knows words that your rules never saw, and finds much more of what they "
    'miss. To train on one, run `pip install ".[transformers]"` in your clone of spacy_weak.'
)


class EndModel(TrainablePipe):
    """Subclasses implement `initialize`, `get_loss` and `set_annotations`.

    `cfg` is saved, so whatever is learned outside the model goes there, as JSON.
    """

    # Fine-tuning reads this many words times the square root of the gold's words.
    fine_tuning_budget = 450

    def __init__(
        self, vocab: Vocab, model: Model, name: str, *, scorer: Callable | None, **cfg: Any
    ) -> None:
        super().__init__(vocab, model, name, labels=[], gold_hashes=[], **cfg)
        self.scorer = scorer
        self._words = self._steps = self._planned_words = self._planned_steps = 0

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.cfg["labels"])

    @property
    def train_hashes(self) -> Sequence[str]:
        """The hashes of the gold texts that `spacy_weak.Lessons.v1` gave it."""
        return self.cfg["gold_hashes"]

    def get_output(self) -> Output:
        raise NotImplementedError

    def score(self, examples: Iterable[Example], **options: Any) -> dict[str, Any]:
        return self.scorer(examples, component=self) if self.scorer else {}

    @property
    def label_data(self) -> list[str]:
        return list(self.labels)

    def add_label(self, label: str) -> int:
        if label in self.labels:
            return 0
        if self.labels and self.model.has_dim("nO"):
            raise WeakError(f"{self.name!r} is initialized, so it can't take the label {label!r}.")
        self.cfg["labels"].append(label)
        self.vocab.strings.add(label)
        return 1

    def predict(self, docs: Sequence[Doc]) -> Any:
        self._validate_trained()
        return self.model.predict(list(docs))

    def _validate_trained(self) -> None:
        if not self.labels or not self.model.has_dim("nO"):
            raise WeakError(f"{self.name!r} has not been trained. Run `spacy train` first.")

    # Out-of-fold predictions, on which a combiner is fitted.

    def predict_candidates(self, docs: Sequence[Doc]) -> list[list[ScoredSpan]]:
        """Return each Doc's candidates with their probabilities. A class spans the whole text."""
        raise NotImplementedError

    def write_candidates(self, doc: Doc, candidates: list[ScoredSpan]) -> None:
        """Annotate `doc` with one result of `predict_candidates`."""
        raise NotImplementedError

    def export_predictions(self, docs: Mapping[str, Doc]) -> dict[str, list[Any]]:
        """Return the candidates of `docs` as JSON data, in non-whitespace offsets."""
        exported = {}
        for keys in minibatch(docs, _PREDICTION_BATCH_SIZE):
            predicted = self.predict_candidates([make_bare_copy(docs[key]) for key in keys])
            for key, spans in zip(keys, predicted, strict=True):
                converted = to_nonspace_offsets(docs[key], [span[:3] for span in spans])
                pairs = zip(converted, spans, strict=True)
                exported[key] = [[*bounds, round(span.score, 4)] for bounds, span in pairs]
        return exported

    def annotate_out_of_fold(self, docs: Mapping[str, Doc]) -> list[str]:
        """Annotate gold texts, given by hash, with predictions that did not depend on their gold.

        Return the hashes of the texts that have such a prediction.
        """
        learned = set(self.train_hashes)
        predictions = self.cfg.get("held_out_predictions", {}) | self.export_predictions(
            {key: doc for key, doc in docs.items() if key not in learned}
        )
        keys = [key for key in docs if key in predictions]
        for key in keys:
            rows = [row for row in predictions[key] if row[0] < row[1]]
            pairs = zip(to_token_offsets(docs[key], [row[:3] for row in rows]), rows, strict=True)
            self.write_candidates(docs[key], [ScoredSpan(*span, row[3]) for span, row in pairs])
        return keys

    # Progress, for the learning rate and the logger.

    def plan_training(self, examples: Sequence[Example], nlp: Language | None) -> None:
        """Record the planned length of training and its gold texts. Call this in `initialize`."""
        training = nlp.config.interpolate()["training"] if nlp else {}
        epochs = max(training.get("max_epochs", 0), 0)
        self._planned_words = epochs * sum(len(example.predicted) for example in examples)
        self._planned_steps = training.get("max_steps", 0)
        self._start_training(examples)

    def plan_fine_tuning(self, examples: Sequence[Example], step_count: int) -> None:
        """Record the length and the gold texts of a further training run of a loaded model."""
        self._planned_words, self._planned_steps = 0, step_count
        self._start_training(examples)

    def _start_training(self, examples: Sequence[Example]) -> None:
        self._words = self._steps = 0
        self.cfg.pop("held_out_predictions", None)
        hashes = {get_gold_hash(example.reference) for example in examples}
        self.cfg["gold_hashes"] = sorted(filter(None, hashes))

    @property
    def progress(self) -> float | None:
        """How much of training is done, from 0 to 1; None if it has no planned end."""
        counts = (self._words, self._planned_words), (self._steps, self._planned_steps)
        return max((min(done / total, 1.0) for done, total in counts if total), default=None)

    def update(self, examples: Iterable[Example], **options: Any) -> dict[str, float]:
        examples = list(examples)
        self._words += sum(len(example.predicted) for example in examples)
        return super().update(self.filter_training_examples(examples), **options)

    def filter_training_examples(self, examples: list[Example]) -> list[Example]:
        """Return the examples of a batch that contribute to the loss."""
        return examples

    def finish_update(self, sgd: Optimizer) -> None:
        self._steps += 1
        for shim in get_encoder_shims(self.model):
            shim.progress = self.progress
        super().finish_update(sgd)

    # Saving.

    @property
    def is_optimized(self) -> bool:
        return any(shim.is_optimized for shim in get_encoder_shims(self.model))

    def optimize(self) -> bool:
        """Drop the data that only `combine` reads, and convert the PyTorch encoders to int8.

        Return False if there is no such encoder.
        """
        self._validate_trained()
        self.cfg.pop("held_out_predictions", None)
        shims = [shim for shim in get_encoder_shims(self.model) if not shim.is_optimized]
        for shim in shims:
            shim.encoder = shim.encoder.to_int8()
        return bool(shims)

    def _serialize_files(self) -> dict[str, bytes]:
        settings = json.dumps({"version": FORMAT_VERSION, "cfg": self.cfg}, indent=1)
        return {_SETTINGS_FILE: settings.encode(), **serialize_model(self.model)}

    def _load_files(self, files: dict[str, bytes]) -> Self:
        try:
            stored = json.loads(files[_SETTINGS_FILE])
            check_format_version(repr(self.name), stored["version"], FORMAT_VERSION)
            deserialize_model(self.model, files)
        except WeakError:
            raise
        except Exception as error:  # safetensors and tokenizers raise nothing narrower
            raise WeakError(
                f"The saved model {self.name!r} is damaged, or its config has changed "
                f"({error!r:.200}). Restore it, or train it again."
            ) from error
        self.cfg.update(stored["cfg"])
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps(self._serialize_files())

    def from_bytes(self, saved: bytes, *, exclude: Iterable[str] = ()) -> Self:
        return self._load_files(srsly.msgpack_loads(saved))

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        with write_atomically(ensure_path(path)) as directory:
            directory.mkdir()
            for name, content in self._serialize_files().items():
                (directory / name).write_bytes(content)

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        files = filter(Path.is_file, ensure_path(path).iterdir())
        return self._load_files({file.name: file.read_bytes() for file in files})


def get_fallback_notice(nlp: Language) -> str:
    """Return a notice if an end model uses the CNN for lack of the extra, else nothing."""
    end_models = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, EndModel)]
    is_fallback = any(not get_encoder_layers(pipe.model) for pipe in end_models) and not has_extra()
    return _FALLBACK_NOTICE if is_fallback else ""
