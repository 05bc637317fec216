"""The CTranslate2 backend of an encoder: int8 weights, for inference on a CPU."""

import multiprocessing
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ..errors import import_extra
from ..util.arrays import Bools, Floats, Ints

RUNTIME_FILES = ("model.bin", "config.json", "vocabulary.json")
_MAX_THREADS = 4  # CTranslate2's default


def import_runtime() -> Any:
    import_extra("tokenizers", "inference", "An optimized model")
    return import_extra("ctranslate2", "inference", "An optimized model")


class Int8Backend:
    """Runs the `files` that `convert_backend` returns. Shape ids are its token type ids."""

    batch_pieces = 512
    padding_step = 1

    def __init__(self, files: Mapping[str, bytes], width: int) -> None:
        self.files, self.width = {name: files[name] for name in RUNTIME_FILES}, width
        # By process id: a fork lacks the runtime's threads, so it can't use or destroy it.
        self._runtimes: dict[int, Any] = {}
        self._get_runtime()  # raises for damaged files

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runtimes": {}}

    def to_files(self) -> dict[str, bytes]:
        return dict(self.files)

    def move_to(self, device: str) -> None:
        """Do nothing: the encoder stays on the CPU."""

    def use_mode(self, is_train: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def encode(self, ids: Ints, shape_ids: Ints, mask: Bools) -> tuple[Floats, None]:
        """Return a vector for each position, and no callback. One row must have no padding."""
        lengths = mask.sum(axis=1).tolist()
        id_rows, shape_rows = (
            [row[:length] for row, length in zip(array.tolist(), lengths, strict=True)]
            for array in (ids, shape_ids)
        )
        output = self._get_runtime().forward_batch(id_rows, token_type_ids=shape_rows)
        return np.array(output.last_hidden_state), None

    def _get_runtime(self) -> Any:
        if (process_id := os.getpid()) not in self._runtimes:
            self._runtimes[process_id] = import_runtime().Encoder(
                "encoder", files=dict(self.files), intra_threads=self._choose_thread_count()
            )
        return self._runtimes[process_id]

    def _choose_thread_count(self) -> int:
        """Return 1 in a worker process or a fork, so that workers don't oversubscribe the cores."""
        if os.environ.get("OMP_NUM_THREADS"):
            return 0  # CTranslate2 reads the variable
        if self._runtimes or multiprocessing.parent_process():
            return 1
        return min(os.process_cpu_count() or 1, _MAX_THREADS)
