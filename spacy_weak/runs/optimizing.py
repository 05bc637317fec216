"""Saves a copy of a pipeline for inference, and compares it with the original."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from thinc.api import Model, PyTorchShim

from ..corpus.readers import ReaderOptions, read_docs
from ..errors import SetupError, WeakError
from ..functions.classifiers import Textcat
from ..ml.spacy_models import load_pipeline
from ..pipeline.end_model import EndModel
from ..pipeline.saving import find_extras, save_pipeline
from ..pipeline.sources.examples import ExampleSource
from ..pipeline.sources.model import PipelineSource
from ..tokens.votes import Vote, read_votes
from ..util.atomic import write_atomically
from .pruning import find_unused_components, remove_components
from .stages import copy_without_annotations, list_outputs

_MAX_COMPARED_WORDS = 20_000


@dataclass(frozen=True)
class Measurement:
    predictions: list[set[Vote]]  # of the last component that predicts, for each text
    words_per_second: float  # of CPU time


@dataclass(frozen=True)
class OptimizationReport:
    converted_names: list[str]
    removed_names: list[str]
    byte_counts: tuple[int | None, int]  # of the original, if it is saved, and the copy
    measurements: tuple[Measurement, Measurement] | None

    def format(self, output_path: Path) -> str:
        lines = [f"Saved {output_path}, which runs without PyTorch."]
        if self.converted_names:
            lines.append(f"Converted to int8: {', '.join(self.converted_names)}.")
        else:
            lines.append("No component has a PyTorch encoder, so the weights are unchanged.")
        if self.removed_names:
            lines.append(
                f"Removed {', '.join(self.removed_names)}, which no source reads; "
                f"--keep-base keeps them."
            )
        old_size, new_size = self.byte_counts
        suffix = f", from {old_size / 1e6:,.1f} MB" if old_size else ""
        lines.append(f"Size: {new_size / 1e6:,.1f} MB{suffix}.")
        if self.measurements is None:
            return "\n".join([*lines, "Pass --texts to compare its predictions and speed."])
        return "\n".join([*lines, *_format_comparison(*self.measurements)])


def _format_comparison(old: Measurement, new: Measurement) -> list[str]:
    pairs = list(zip(old.predictions, new.predictions, strict=True))
    equal_count = sum(a == b for a, b in pairs)
    kept_count, old_count, new_count = (
        sum(map(len, sets))
        for sets in ([a & b for a, b in pairs], old.predictions, new.predictions)
    )
    return [
        f"Speed: {new.words_per_second:,.0f} words per CPU second, from "
        f"{old.words_per_second:,.0f} ({new.words_per_second / old.words_per_second:.1f}x).",
        f"Agreement: {equal_count:,} of {len(pairs):,} texts ({equal_count / len(pairs):.1%}) have "
        f"the same predictions. The copy keeps {kept_count:,} of {old_count:,} predictions, and "
        f"adds {new_count - kept_count:,}.",
    ]


def save_optimized_copy(
    nlp: Language,
    output_path: Path,
    texts_path: Path | None,
    reader_options: ReaderOptions,
    keep_base: bool,
    code_files: Iterable[Path],
) -> OptimizationReport:
    """Optimize `nlp` in place and save it. Measure it on `texts_path` before and after."""
    _validate_convertible(nlp)
    initial_strings = list(nlp.vocab.strings)
    old_size = _get_directory_size(nlp.path) if nlp.path else None
    docs = _read_sample(nlp, texts_path, reader_options) if texts_path else []
    old = _measure_pipeline(nlp, docs) if docs else None
    converted_names = convert_encoders(nlp)
    unused_names = [] if keep_base else find_unused_components(nlp)
    if unused_names and docs and not _has_same_votes_without(nlp, unused_names, docs):
        unused_names = []
    remove_components(nlp, unused_names)
    with write_atomically(output_path) as directory:
        save_pipeline(nlp, directory, initial_strings=initial_strings, code_files=code_files)
        new = _measure_pipeline(load_pipeline(str(directory)), docs) if docs else None
    measurements = (old, new) if old and new else None
    byte_counts = old_size, _get_directory_size(output_path)
    return OptimizationReport(converted_names, unused_names, byte_counts, measurements)


def convert_encoders(nlp: Language) -> list[str]:
    """Convert each PyTorch encoder of `nlp` to int8. Return the names of their components."""
    names = []
    for name, pipe in nlp.components:
        if isinstance(pipe, EndModel | ExampleSource):
            try:
                names += [name] if pipe.optimize() else []
            except SetupError:
                raise
            except WeakError as error:
                raise WeakError(f"Can't optimize {name!r}: {error}") from None
    return names


def _validate_convertible(nlp: Language) -> None:
    """Raise WeakError if an enabled component would still need PyTorch after the conversion."""
    for name, pipe in nlp.pipeline:
        if not isinstance(pipe, EndModel | ExampleSource) and _needs_pytorch(nlp, name):
            raise WeakError(
                f"Can't optimize {name!r} ({nlp.get_pipe_meta(name).factory}): it needs PyTorch. "
                f"Only the encoders of this pipeline's end model and example sources can be "
                f"converted. Optimize the trained model alone, or remove {name!r}."
            )


def _needs_pytorch(nlp: Language, name: str) -> bool:
    """Return True if the component `name`, or a pipeline that it loads, needs PyTorch."""
    pipe = nlp.get_pipe(name)
    if "transformers" in find_extras(nlp, name):
        return True
    if isinstance(model := getattr(pipe, "model", None), Model):
        return any(isinstance(shim, PyTorchShim) for layer in model.walk() for shim in layer.shims)
    wrapper = getattr(pipe, "classifier", pipe)
    if isinstance(wrapper, PipelineSource | Textcat) and wrapper.model_name:
        wrapped = wrapper.model()
        return any(_needs_pytorch(wrapped, other) for other in wrapped.pipe_names)
    return False


def _read_sample(nlp: Language, path: Path, options: ReaderOptions) -> list[Doc]:
    """Return the first texts of `path`, until they have `_MAX_COMPARED_WORDS` words."""
    docs, word_count = [], 0
    for doc in filter(len, read_docs(path, nlp, **asdict(options))):
        docs.append(doc)
        if (word_count := word_count + len(doc)) >= _MAX_COMPARED_WORDS:
            break
    if not docs:
        raise WeakError(f"--texts {path} has no text.")
    return docs


def _measure_pipeline(nlp: Language, docs: Sequence[Doc]) -> Measurement:
    for _, pipe in nlp.pipeline:
        if isinstance(pipe, ExampleSource):
            pipe.embeddings.store = None  # so that the speed is that of new texts
    nlp(copy_without_annotations(nlp, docs[0]))  # loads what is loaded on first use
    copies = [copy_without_annotations(nlp, doc) for doc in docs]
    start_time = time.process_time()
    copies = list(nlp.pipe(copies))
    # The clock's resolution is 16 ms on Windows.
    seconds = max(time.process_time() - start_time, 1e-3)
    outputs = list_outputs(nlp, nlp.pipe_names)
    predictions = [
        set(outputs[-1].read(doc).spans if outputs else _list_votes(doc)) for doc in copies
    ]
    return Measurement(predictions, sum(map(len, docs)) / seconds)


def _has_same_votes_without(nlp: Language, names: Sequence[str], docs: Sequence[Doc]) -> bool:
    """Return True if disabling the components `names` changes no span group of `docs`."""

    def compute_votes(disabled_names: Sequence[str]) -> list[list[Vote]]:
        copies = (copy_without_annotations(nlp, doc) for doc in docs)
        return list(map(_list_votes, nlp.pipe(copies, disable=disabled_names)))

    expected = compute_votes([])
    try:
        return compute_votes(names) == expected
    except ValueError:  # a source or one of spaCy's matchers reports a missing annotation
        return False


def _list_votes(doc: Doc) -> list[Vote]:
    """Return the spans of all groups, with the group's name in each label."""
    return [
        (start, end, f"{group}/{label}")
        for group in doc.spans
        for start, end, label in read_votes(doc, group)
    ]


def _get_directory_size(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
