"""The parts of `[training]` that suit one planned run: batches, checkpoints and the logger."""

import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import IO, Any

import numpy as np
from spacy.language import Language
from spacy.training import Example
from spacy.util import minibatch, registry

_SORT_BUFFER_SIZE = 1000  # examples
_LOG_INTERVAL_SECONDS = 10


@registry.misc("spacy_weak.Checkpoints.v1")
def compute_checkpoint_frequency(max_steps: int, every: int = 100) -> int:
    """Return a frequency that divides `max_steps`: `spacy train` saves only at checkpoints."""
    if max_steps <= 0:
        return every
    return max_steps // -(-max_steps // every)


@registry.batchers("spacy_weak.Batches.v1")
def make_batcher(
    words: int = 300, eval_frequency: int = 1
) -> Callable[[Iterable[Example]], Iterator[list[Example]]]:
    """Make batches of about `words` words in texts of similar length, ending on a checkpoint."""

    def make_batches(examples: Iterable[Example]) -> Iterator[list[Example]]:
        ordered = [
            example
            for group in minibatch(examples, _SORT_BUFFER_SIZE)
            for example in sorted(group, key=_estimate_piece_count)
        ]
        ends = np.cumsum([len(example.predicted) for example in ordered])
        steps = int(min(ends[-1] / words + eval_frequency - 1, len(ordered) - 1))
        count = 1 + (steps // eval_frequency * eval_frequency or steps)  # the first is step 0
        # Split the words as evenly as possible, with an example or more in each batch.
        indices = np.arange(count)
        starts = ends.searchsorted(ends[-1] * indices / count, "right")
        starts = indices + np.maximum.accumulate(starts - indices).clip(0, len(ordered) - count)
        bounds = [*starts.tolist(), len(ordered)]
        for index in random.sample(range(count), count):
            yield ordered[bounds[index] : bounds[index + 1]]

    return make_batches


def _estimate_piece_count(example: Example) -> float:
    """Estimate with noise, so that the copies of a text are not all in one batch."""
    doc = example.predicted
    return (len(doc) + len(doc.text) / 8) * random.uniform(0.9, 1.1)


@registry.loggers("spacy_weak.Progress.v1")
def make_logger() -> Callable[..., tuple[Callable, Callable]]:
    """Make a logger that prints the progress and the time left every ten seconds."""

    def start(
        nlp: Language, stdout: IO = sys.stdout, stderr: IO = sys.stderr
    ) -> tuple[Callable, Callable]:
        start_time, print_progress = time.monotonic(), make_progress_printer(stdout)
        max_steps = nlp.config.interpolate()["training"]["max_steps"]
        steps = 0

        def log_step(info: dict[str, Any] | None) -> None:
            nonlocal steps
            steps += 1
            print_progress(_compute_progress(nlp, steps, max_steps))

        def finish() -> None:
            duration = _format_duration(time.monotonic() - start_time)
            print(f"Trained for {steps:,} steps in {duration}.", file=stdout, flush=True)

        return log_step, finish

    return start


def _compute_progress(nlp: Language, steps: int, max_steps: int) -> float:
    fractions = [getattr(pipe, "progress", None) or 0.0 for _, pipe in nlp.pipeline]
    return min(max([*fractions, steps / max_steps if max_steps else 0.0]), 1.0)


def make_progress_printer(file: IO | None = None) -> Callable[[float], None]:
    """Make a function that is given the completed fraction, and prints it every ten seconds."""
    start_time = printed = time.monotonic()

    def print_progress(fraction: float) -> None:
        nonlocal printed
        if (now := time.monotonic()) - printed >= _LOG_INTERVAL_SECONDS:
            printed = now
            print(format_progress(fraction, now - start_time), file=file, flush=True)

    return print_progress


def format_progress(done: float, seconds: float) -> str:
    if not done:
        return f"Training for {_format_duration(seconds)} so far."
    remaining = _format_duration(seconds / done - seconds)
    return f"{done:4.0%} done in {_format_duration(seconds)}, about {remaining} left"


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
