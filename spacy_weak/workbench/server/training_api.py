"""The endpoints that run the workflow, and report its scores and its guesses."""

import threading

from ...errors import WeakError
from ..responses import LabelledSpan, TrainingStatus
from .guesses import GuessPredictor
from .training_history import estimate_dev_size, read_history
from .training_run import WorkflowRun
from .watcher import ProjectWatcher


class TrainingApi:
    """The training endpoints. As a context manager, it ends its child processes on exit."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher, self._lock = watcher, threading.Lock()
        self._predictor = GuessPredictor(watcher)
        self._run: WorkflowRun | None = None

    def __enter__(self) -> None:
        self._predictor.start()

    def __exit__(self, *_: object) -> None:
        self.cancel_training()
        self._predictor.stop()

    def get_training_status(self) -> TrainingStatus:
        # Read the progress first: a finished run must be in the history.
        progress = self._run.get_progress() if self._run else None
        gold = self._watcher.require_state().gold.indices
        try:
            runs, history_error = read_history(), None
        except WeakError as error:
            runs, history_error = [], str(error)
        return TrainingStatus(
            progress=progress,
            runs=runs,
            history_error=history_error,
            train_count=len(gold["train"]),
            dev_size=estimate_dev_size(runs, len(gold["dev"].keys() - gold["train"].keys())),
            guesses=self._predictor.get_status(),
        )

    def start_training(self) -> None:
        with self._lock:
            if self._run and self._run.result == "running":
                raise WeakError("Training is already running.")
            self._run = WorkflowRun(self._watcher)

    def cancel_training(self) -> None:
        if run := self._run:
            run.cancel()

    def get_guesses(self, keys: list[str]) -> dict[str, list[LabelledSpan]]:
        """Return the best stage's spans for the texts that are ready, and schedule the others."""
        # Accepting a model's guesses as dev gold would inflate its scores.
        dev_entries = self._watcher.require_state().gold.entries["dev"]
        guesses = self._predictor.get_guesses([key for key in keys if key not in dev_entries])
        return {
            key: [LabelledSpan(start=start, end=end, label=label) for start, end, label in spans]
            for key, spans in guesses.items()
        }
