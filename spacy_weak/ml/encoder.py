"""A pretrained encoder: words in, vectors out. Only its backend imports a runtime."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
lazy from tokenizers import Tokenizer

from ..errors import SetupError
from ..util.arrays import Floats
from .checkpoints import load_checkpoint, require_extra
from .conversion import convert_backend
from .int8_backend import Int8Backend
from .windows import Window, batch_windows, get_piece_indices, make_windows
from .wordpieces import WordPiecer
lazy from .torch_backend import TorchBackend

_TRAINING_BATCH_PIECES = 1024
# Two positions hold special tokens, RoBERTa leaves two unused, and padding takes up to three.
_RESERVED_POSITIONS = 7

# `dataclass` evaluates annotations, which would import transformers. An alias stays lazy.
type _Backend = TorchBackend | Int8Backend


@dataclass
class Encoder:
    backend: _Backend
    piecer: WordPiecer
    window: int
    max_window: int = 0  # like `unknown_id`, not stored with PyTorch weights
    unknown_id: int | None = None

    @classmethod
    def from_pretrained(cls, name: str, window: int) -> Self:
        """Load `name` from the Hugging Face Hub or a directory."""
        model, tokenizer = load_checkpoint(name, dtype="float32")
        special_ids = tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id
        if None in special_ids or model.config.is_encoder_decoder:
            raise SetupError(f"{name!r} is not a text encoder. Use a model like BERT or RoBERTa.")
        limit = getattr(model.config, "max_position_embeddings", 0) - _RESERVED_POSITIONS
        limit = limit if limit > 0 else window
        piecer = WordPiecer(tokenizer.backend_tokenizer, *special_ids)
        return cls(TorchBackend(model), piecer, min(window, limit), limit, tokenizer.unk_token_id)

    @property
    def is_optimized(self) -> bool:
        return isinstance(self.backend, Int8Backend)

    def to_int8(self) -> Self:
        """Return a copy that runs without PyTorch, and can't be trained."""
        if isinstance(self.backend, Int8Backend):
            return self
        return replace(self, backend=convert_backend(self.backend))

    def to_files(self) -> dict[str, bytes]:
        """Return everything that `from_files` needs."""
        piecer = self.piecer
        settings: dict[str, Any] = {
            "start": piecer.start_id,
            "end": piecer.end_id,
            "mask": piecer.mask_id,
        }
        if self.is_optimized:
            settings |= {
                "backend": "ctranslate2",
                "width": self.backend.width,
                "max_window": self.max_window,
                "unknown": self.unknown_id,
            }
        return self.backend.to_files() | {
            "settings.json": json.dumps({**settings, "window": self.window}).encode(),
            "tokenizer.json": piecer.tokenizer.to_str().encode(),
        }

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        settings = json.loads(files["settings.json"])
        backend: _Backend
        if settings.get("backend") == "ctranslate2":
            backend = Int8Backend(files, settings["width"])
        else:
            require_extra()
            backend = TorchBackend.from_files(files)
        tokenizer = Tokenizer.from_buffer(files["tokenizer.json"])
        piecer = WordPiecer(tokenizer, settings["start"], settings["end"], settings["mask"])
        return cls(
            backend,
            piecer,
            settings["window"],
            settings.get("max_window", 0),
            settings.get("unknown"),
        )

    def encode_words(
        self, texts: Sequence[Sequence[str]], is_train: bool = False, mask_rate: float = 0.0
    ) -> tuple[Floats, Callable[[Floats], None]]:
        """Return the mean piece vector of each word of all texts, and a backprop callback.

        Long texts are read in overlapping windows. Training masks words at `mask_rate`.
        """
        pieces = self.piecer.split_texts(texts, mask_rate if is_train else 0.0)
        lengths = pieces.word_lengths
        callbacks: list[tuple[Any, ...]] = []
        vectors = np.empty((len(pieces.ids), self.backend.width), np.float32)
        windows = make_windows(np.diff(pieces.text_offsets).tolist(), self.window)
        with self.backend.use_mode(is_train):
            for batch in self._batch_windows(windows, is_train):
                indices, mask, is_core = get_piece_indices(batch, self.backend.padding_step)
                output, callback = self.backend.encode(
                    *self.piecer.make_batch(pieces, indices, mask)
                )
                vectors[indices[is_core]] = output[:, 1:-1][is_core]
                if is_train:
                    callbacks.append((callback, output.shape, indices, is_core))
        divisors = lengths[:, None].astype(np.float32)

        def backprop(gradient: Floats) -> None:
            piece_gradient = (gradient / divisors).repeat(lengths, axis=0)
            for callback, shape, indices, is_core in callbacks:
                output_gradient = np.zeros(shape, np.float32)
                output_gradient[:, 1:-1][is_core] = piece_gradient[indices[is_core]]
                callback(output_gradient)

        return np.add.reduceat(vectors, lengths.cumsum() - lengths) / divisors, backprop

    def encode_texts(
        self, texts: Sequence[Sequence[str]], pool: Callable[[Floats], Floats]
    ) -> Floats:
        """Return `pool` of each text's piece vectors, which include those of the special tokens.

        Each text is truncated to a single window.
        """
        pieces = self.piecer.split_texts(texts)
        starts = pieces.text_offsets[:-1]
        text_ends, window_ends = pieces.text_offsets[1:], starts + self.max_window
        ends = np.minimum(text_ends, window_ends)
        windows, rows = list(map(Window, starts, starts, ends, ends, strict=True)), {}
        with self.backend.use_mode(is_train=False):
            for batch in self._batch_windows(windows, is_train=False):
                indices, mask, _ = get_piece_indices(batch, self.backend.padding_step)
                output, _ = self.backend.encode(*self.piecer.make_batch(pieces, indices, mask))
                for window, vectors in zip(batch, output, strict=True):
                    rows[window] = pool(vectors[: len(window) + 2])
        return np.array([rows[window] for window in windows])

    def _batch_windows(self, windows: list[Window], is_train: bool) -> Iterator[list[Window]]:
        if is_train:
            return batch_windows(windows, _TRAINING_BATCH_PIECES, padding_step=1)
        return batch_windows(windows, self.backend.batch_pieces, self.backend.padding_step)
