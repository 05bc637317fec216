"""The trained end model's predictions, to compare with the label model's."""

import threading
from contextlib import closing
from itertools import batched
from pathlib import Path

import numpy as np

from ...errors import WeakError
from ...pipeline.aggregator import Aggregator
from ...runs.project import END_MODEL_PATH
from ...tokens.sampling import compute_sampling_keys
from ...tokens.votes import Vote
from ...util.fingerprints import fingerprint_path
from ..responses import EndModelStatus
from .corpus import TextIndex
from .model_process import ModelProcess

_MAX_TOKENS = 200_000
_BATCH_DOCS = 16


class EndModelPredictor:
    """Predicts an evenly spaced sample in a thread, which adds to `predictions` as it runs."""

    def __init__(self, texts: TextIndex, aggregator: Aggregator, code: Path | None) -> None:
        self.texts, self.aggregator, self._code = texts, aggregator, code
        self.predictions: dict[int, list[Vote]] = {}
        self._sample: list[int] = []
        self._error: str | None = None
        self._is_running = False
        self._fingerprint = ""

    def get_status(self) -> EndModelStatus:
        return {
            "exists": END_MODEL_PATH.is_dir(),
            "is_running": self._is_running,
            "done_count": len(self.predictions),
            "total_count": len(self._sample),
            "is_outdated": bool(self.predictions)
            and self._fingerprint != fingerprint_path(END_MODEL_PATH),
            "error": self._error,
        }

    def start(self) -> None:
        if not self._is_running:
            self._is_running, self._error, self.predictions = True, None, {}
            self._fingerprint = fingerprint_path(END_MODEL_PATH)
            threading.Thread(target=self._predict_sample, daemon=True).start()

    def stop(self) -> None:
        self._is_running = False

    def _predict_sample(self) -> None:
        docs = self.texts.docs
        order = compute_sampling_keys(np.arange(self.texts.corpus_size)).argsort()
        token_counts = np.cumsum([len(docs[doc_index]) for doc_index in order])
        self._sample = order[: token_counts.searchsorted(_MAX_TOKENS) + 1].tolist()
        try:
            with closing(
                ModelProcess(END_MODEL_PATH, self.aggregator.task.kind, self._code)
            ) as process:
                for batch in batched(self._sample, _BATCH_DOCS, strict=False):
                    spans = process.predict_spans([docs[doc_index] for doc_index in batch])
                    if not self._is_running:
                        break
                    self.predictions.update(zip(batch, spans, strict=True))
        except (WeakError, OSError) as error:
            self._error = str(error)
        finally:
            self._is_running = False
