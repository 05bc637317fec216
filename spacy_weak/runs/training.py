"""Training in two stages: on the weak labels, which is cached, and then on the gold."""

import os
import shutil
from pathlib import Path
from typing import Any

import spacy
from spacy.cli.train import train
from spacy.language import Language
from spacy.util import load_config, load_model_from_config, walk_dict
from thinc.api import Config, ConfigValidationError, require_gpu

from ..errors import WeakError
from ..pipeline.end_model import EndModel
from ..pipeline.saving import SAVER_NAME, save_pipeline
from ..training.fine_tuning import fine_tune_with_folds
from ..training.loop import make_progress_printer
from ..training.readers import (
    DEFAULT_MAX_WORDS,
    TARGETS_READER,
    make_training_corpus,
    read_corpus_sample,
    sample_gold_references,
)
from ..training.targets import TrainingCorpus
from ..util.atomic import write_atomically
from ..util.cache import hash_values
from ..util.fingerprints import fingerprint_path, fingerprint_transformer, get_package_versions
from .user_code import list_user_files
lazy from ..ml.checkpoints import has_extra

WEAK_MODEL = "model-weak"
_CACHE_KEY_FILE = "cache_key.txt"
_READER_PATHS = ["corpora", "train", "path"], ["corpora", "train", "gold"]
_MODEL_NAMES = "model-best", "model-last"


def train_model(
    config_path: Path, output_directory: Path, overrides: dict[str, Any], gpu_id: int = -1
) -> None:
    """Train, then atomically replace `model-last` and `model-best` in `output_directory`.

    A config with an end model and the reader `spacy_weak.Lessons.v1` is trained in two stages.
    Any other is passed to `spacy train` as it is.
    """
    try:
        if not load_config(config_path).get("training", {}).get("before_to_disk"):
            overrides = {"training.before_to_disk": {"@callbacks": SAVER_NAME}, **overrides}
        config = load_config(config_path, overrides=overrides, interpolate=True)
    except ConfigValidationError as error:
        raise WeakError(f"{config_path}: {str(error).strip()}") from None
    with (
        write_atomically(output_directory / "model-best") as best_directory,
        write_atomically(output_directory / "model-last") as last_directory,
    ):
        run = _TrainingRun(config_path, config, overrides, gpu_id)
        run.train_stages(output_directory / WEAK_MODEL, best_directory, last_directory)


class _TrainingRun:
    """One config, with its `overrides` both applied to `config` and kept for `spacy train`."""

    def __init__(self, path: Path, config: Config, overrides: dict[str, Any], gpu_id: int) -> None:
        self.path, self.config, self.overrides, self.gpu_id = path, config, overrides, gpu_id
        self.reader = config.get("corpora", {}).get("train", {})

    def train_stages(self, cache: Path, best_directory: Path, last_directory: Path) -> None:
        """Write the two models. `cache` is the directory of the model of the first stage."""
        reader = self.reader
        if reader.get("@readers") != TARGETS_READER or not reader.get("path"):
            self._run_spacy({}, best_directory, last_directory)
            return
        if self.gpu_id >= 0:
            require_gpu(self.gpu_id)
        nlp = load_model_from_config(self.config, auto_fill=True)
        if reader.get("gold_only") or len(_list_end_models(nlp)) != 1:
            self._run_spacy({}, best_directory, last_directory)
            return
        aggregate = reader.get("aggregate")
        docs = read_corpus_sample(Path(reader["path"]), nlp, aggregate)
        text_key = reader.get("text_key", "text")
        corpus = make_training_corpus(docs, nlp, aggregate, reader.get("gold"), text_key)
        corpus_hash, label_count = _scan_corpus(corpus)
        references = sample_gold_references(corpus, reader.get("max_words", DEFAULT_MAX_WORDS))
        if not label_count:
            if not references:
                raise WeakError(
                    f"There is nothing to train on: no text in {reader['path']} has a label, and "
                    f"there is no gold. Add a rule or annotate some texts, then run the workflow "
                    f"again. To do either in a browser, run: python -m spacy weak serve"
                )
            print("No text outside the gold has a weak label. Training on the gold alone.")
            self._run_spacy({"corpora.train.gold_only": True}, best_directory, last_directory)
            return
        self._update_weak_model(cache, corpus_hash)
        if references:
            gold_docs = {key: text.doc for key, text in corpus.gold.items()}
            print(f"Fine-tuning on {len(gold_docs):,} gold texts.", flush=True)

            def load_pipeline() -> tuple[Language, EndModel]:
                pipeline = spacy.load(cache, vocab=nlp.vocab)
                return pipeline, _list_end_models(pipeline)[0]

            tuned = fine_tune_with_folds(
                load_pipeline, references, gold_docs, make_progress_printer()
            )
            save_pipeline(tuned, best_directory)
        else:
            shutil.copytree(cache, best_directory, ignore=shutil.ignore_patterns(_CACHE_KEY_FILE))
        shutil.copytree(best_directory, last_directory)

    def _update_weak_model(self, cache: Path, corpus_hash: str) -> None:
        """Train on the weak labels alone, unless `cache` has the result for the same inputs."""
        key_file = cache / _CACHE_KEY_FILE
        if key_file.exists() and key_file.read_text() == self._compute_cache_key(corpus_hash):
            print(f"The weak labels and the config are unchanged, so {cache} is reused.")
            return
        overrides = {"corpora.train.gold": None}
        with write_atomically(cache) as directory:
            self._run_spacy(overrides, directory, directory.with_suffix(".last"))
            (directory / _CACHE_KEY_FILE).write_text(self._compute_cache_key(corpus_hash))

    def _compute_cache_key(self, corpus_hash: str) -> str:
        settings = [
            (path, value)
            for path, value in walk_dict(self.config)
            if path[0] != "paths" and path not in _READER_PATHS
        ]
        encoders = [
            fingerprint_transformer(value)
            for path, value in settings
            if path[-2:] == ["encoder", "name"] and value and has_extra()
        ]
        # The train corpus is hashed by content; any other file by its modification time.
        files = [
            fingerprint_path(Path(value))
            for path, value in settings
            if path[0] in ("corpora", "initialize") and path[:2] != ["corpora", "train"]
            if isinstance(value, str) and value and os.path.exists(value)
        ]
        code = [file.read_bytes() for file in list_user_files()]
        inputs = corpus_hash, settings, encoders, files
        return hash_values(*inputs, get_package_versions(), *code)

    def _run_spacy(self, overrides: dict[str, Any], *directories: Path) -> None:
        """Run `spacy train`, and move its best and its last model to the two `directories`."""
        checkpoint_directory = directories[0].with_suffix(".checkpoints")
        overrides = self.overrides | overrides
        train(self.path, checkpoint_directory, use_gpu=self.gpu_id, overrides=overrides)
        for name, directory in zip(_MODEL_NAMES, directories, strict=True):
            (checkpoint_directory / name).rename(directory)


def _scan_corpus(corpus: TrainingCorpus) -> tuple[str, int]:
    """Join the corpus to its gold. Return a hash of its tokens and aggregates, which does not
    depend on the gold, and the number of labelled items outside the gold."""
    corpus_hash, label_count = "", 0
    for doc, aggregate in corpus.iter_aggregates():
        tokens = doc.to_array(["ORTH", "SPACY", "SENT_START"]).tobytes()
        corpus_hash = hash_values(corpus_hash, tokens, repr(aggregate))
        items = corpus.make_weak_items(doc, aggregate)
        label_count += sum(item.targets.has_label for _, item in items)
    return corpus_hash, label_count


def _list_end_models(nlp: Language) -> list[EndModel]:
    return [pipe for _, pipe in nlp.pipeline if isinstance(pipe, EndModel)]
