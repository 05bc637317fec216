"""Loads spaCy pipelines, and defers a load until a source first runs."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from spacy import util
from spacy.language import Language
from spacy.lookups import Lookups
from spacy.tokens import Doc
from spacy.vocab import Vocab
from thinc.api import Model, NumpyOps
lazy from threadpoolctl import ThreadpoolController

from ..errors import SetupError, WeakError, format_suggestion
from .labeller_config import load_labeller_config, read_pipeline_meta

TOKENS_PER_BATCH = 5_000
_NORM_TABLE = "lexeme_norm"


class Lazy[T]:
    """Calls `load(*args)` once, on first use. A pickled copy loads again in its own process."""

    def __init__(self, load: Callable[..., T], *args: Any) -> None:
        self.load = load
        self.args = args
        self._loaded: list[T] = []
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            if not self._loaded:
                self._loaded.append(self.load(*self.args))
        return self._loaded[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.load, *self.args)


def load_pipeline(
    name: str, enable: Sequence[str] = (), overrides: Mapping[str, Any] | None = None
) -> Language:
    """Load a package, directory or .cfg file. With `enable`, only those components run."""
    try:
        if name.lower().endswith(".cfg"):
            nlp = _assemble_pipeline(name, dict(overrides or {}))
        else:
            nlp = util.load_model(name, config=dict(overrides or {}))
        if unknown := sorted(set(enable) - set(nlp.component_names)):
            hint = format_suggestion(unknown[0], nlp.component_names)
            raise SetupError(f"The pipeline {name} has no component {unknown[0]!r}. {hint}")
        for component in nlp.component_names if enable else ():
            (nlp.enable_pipe if component in enable else nlp.disable_pipe)(component)
    except WeakError:
        raise
    except Exception as error:
        hint = ""
        if missing := re.search(r"\[E050\].*? '(.*?)'", str(error)):
            hint = f" If it is one of spaCy's, run: python -m spacy download {missing[1]}"
        raise SetupError(f"Can't load the pipeline {name}: {str(error).strip()}{hint}") from error
    return use_numpy_blas(nlp)


def _assemble_pipeline(file: str, overrides: dict[str, Any]) -> Language:
    """Build and initialize a config, as `spacy assemble` does."""
    config = load_labeller_config(file, overrides)
    filled = config.interpolate()
    sourced = util.get_sourced_components(filled)
    sourced = {name: sourced[name] for name in filled["nlp"]["pipeline"] if name in sourced}
    # spaCy takes components from a base without the word vectors that they need.
    if not filled.get("initialize", {}).get("vectors"):
        bases = dict.fromkeys(block["source"] for block in sourced.values())
        if base := next(filter(_has_vectors, bases), None):
            config.setdefault("initialize", {})["vectors"] = base
    nlp = util.load_model_from_config(config, auto_fill=True)
    for base in dict.fromkeys(block["source"] for block in sourced.values()):
        _copy_norms(base, nlp.vocab)
    # Initializing a trained component would reset its weights.
    with nlp.select_pipes(disable=set(sourced) & set(nlp.pipe_names)):
        nlp.initialize()
    return nlp


def _copy_norms(base: str, vocab: Vocab) -> None:
    """Copy the norms that the base was trained with, such as "center" for "Centre".

    spaCy sources a component without them, and its predictions then differ from the base's own.
    """
    directory = Path(base)
    if util.is_package(base):
        meta = read_pipeline_meta(base)
        directory = util.get_package_path(base) / "{lang}_{name}-{version}".format_map(meta)
    base_lookups, lookups = Lookups().from_disk(directory / "vocab"), vocab.lookups
    if _NORM_TABLE in base_lookups and not lookups.get_table(_NORM_TABLE, {}):
        lookups.set_table(_NORM_TABLE, norms := base_lookups.get_table(_NORM_TABLE))
        vocab.lookups = lookups  # the setter applies the table to new lexemes
        for lexeme in [lexeme for lexeme in vocab if lexeme.text in norms]:
            lexeme.norm_ = norms[lexeme.text]


def _has_vectors(name: str) -> bool:
    return bool(read_pipeline_meta(name).get("vectors", {}).get("width"))


def get_batch_size(docs: Sequence[Doc]) -> int:
    """Return the Doc count of a batch whose activations fit in the CPU cache."""
    return max(1, TOKENS_PER_BATCH * len(docs) // (1 + sum(map(len, docs))))


@cache
def _get_blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _OneThreadOps(NumpyOps):
    """Uses one thread, like Thinc's BLAS, so that worker processes don't oversubscribe cores."""

    def gemm(self, *arrays: Any, **options: Any) -> Any:
        threads = [
            (blas, count) for blas in _get_blas_libraries() if (count := blas.num_threads) != 1
        ]
        for blas, _ in threads:
            blas.set_num_threads(1)
        try:
            return super().gemm(*arrays, **options)
        finally:
            for blas, count in threads:
                blas.set_num_threads(count)


def use_numpy_blas(nlp: Language) -> Language:
    """Switch the layers that use `NumpyOps` to NumPy's BLAS, which parses twice as fast."""
    ops = _OneThreadOps(use_blis=False)
    for _, pipe in nlp.components:
        if isinstance(model := getattr(pipe, "model", None), Model):
            for layer in model.walk():
                if type(layer.ops) is NumpyOps:
                    layer.ops = ops
    return nlp
