"""Predicts the train queue's next texts with the best stage of the last training run."""

import threading
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from ...analysis.model_selection import END_MODEL, PIPELINE
from ...errors import WeakError
from ...tokens.votes import Vote
from ..responses import GuessStatus
from .model_process import ModelProcess
from .text_queue import TextQueue
from .training_history import read_history
from .watcher import ProjectWatcher

_POLL_INTERVAL_SECONDS = 1
_PREFETCH_COUNT = 30  # the texts of the queue that a new model predicts without a request
_MAX_PENDING_COUNT = 200
_PATH_ARGUMENTS = {END_MODEL: "model", PIPELINE: "output"}  # those of `spacy weak combine`


class _Model(NamedTuple):
    stage: str
    path: Path
    run_number: int


class GuessPredictor:
    """Predicts in the background. Without a guess for a text, the page uses the label model's."""

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher = watcher
        self._model: _Model | None = None
        self._process: ModelProcess | None = None
        self._error: str | None = None
        self._guesses: dict[str, list[Vote]] = {}  # by text hash
        self._pending_keys: deque[str] = deque(maxlen=_MAX_PENDING_COUNT)
        self._request_event, self._is_stopped = threading.Event(), False
        self._thread = threading.Thread(target=self._poll_history, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self._request_event.set()
        if process := self._process:
            process.kill_process()
        self._thread.join(_POLL_INTERVAL_SECONDS)

    def get_status(self) -> GuessStatus | None:
        """Return None while the guesses are the label model's."""
        if (model := self._model) is None:
            return None
        return GuessStatus(
            stage=model.stage,
            run_number=model.run_number,
            is_ready=bool(self._guesses),
            error=self._error,
        )

    def get_guesses(self, keys: list[str]) -> dict[str, list[Vote]]:
        """Return the spans of those `keys` that are ready, and schedule the others."""
        guesses = self._guesses
        self._pending_keys.extend(key for key in keys if key not in guesses)
        self._request_event.set()
        return {key: guesses[key] for key in keys if key in guesses}

    def _select_model(self) -> _Model | None:
        with suppress(WeakError, OSError):  # the Train view shows an invalid history's error
            state, runs = self._watcher.require_state(), read_history()
            # A model that lacks a label would propose that the label does not occur.
            if runs and runs[-1]["labels"] == sorted(state.aggregator.labels):
                stage = runs[-1]["best_stage"]
                path = state.project.commands.get("combine", {}).get(_PATH_ARGUMENTS.get(stage, ""))
                if path and state.aggregator.task.view.compares_end_model:
                    return _Model(stage, Path(path), len(runs))
        return None

    def _poll_history(self) -> None:
        while not self._is_stopped:
            if (model := self._select_model()) != self._model:
                self._guesses, self._error, self._model = {}, None, model
                try:
                    if model:
                        self._run_model(model)
                except (WeakError, OSError) as error:
                    self._guesses, self._error = {}, str(error)
            else:
                self._wait_for_request()

    def _run_model(self, model: _Model) -> None:
        """Predict the requested texts for as long as `model` is the one to use."""
        state = self._watcher.require_state()
        self._process = ModelProcess(model.path, state.aggregator.task.kind, state.project.code)
        with closing(self._process) as process:
            self._pending_keys.extend(TextQueue().select_keys(state, "train", (), _PREFETCH_COUNT))
            while not self._is_stopped and self._select_model() == model:
                if self._pending_keys:
                    self._predict_text(process, self._pending_keys.popleft())
                else:
                    self._wait_for_request()

    def _predict_text(self, process: ModelProcess, key: str) -> None:
        texts = self._watcher.require_state().snapshot.texts
        if key not in self._guesses and key in texts.index_by_key:
            (self._guesses[key],) = process.predict_spans([texts.docs[texts.get_index(key)]])

    def _wait_for_request(self) -> None:
        self._request_event.wait(_POLL_INTERVAL_SECONDS)
        self._request_event.clear()
