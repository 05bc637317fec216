"""Hugging Face classifiers on texts of any length: overlapping windows, run in batches."""

import sys
from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
lazy import torch

from ..errors import WeakError, validate_range
from .checkpoints import load_checkpoint
from .windows import MIN_WINDOW
from .wordpieces import add_prefix_spaces


class Transformer:
    """A model with its tokenizer. `head` names the class, as in `AutoModelFor<head>`."""

    def __init__(self, model: str, head: str, device: str, window: int, batch_size: int) -> None:
        validate_range(f"Model {model!r}", "window", window, MIN_WINDOW)
        validate_range(f"Model {model!r}", "batch_size", batch_size, 1)
        self.model, self.tokenizer = load_checkpoint(model, head)
        self.model.to(device).eval()
        self.labels = [name for _, name in sorted(self.model.config.id2label.items())]
        # A model without a limit, such as XLNet, has -1 or no value.
        position_count = getattr(self.model.config, "max_position_embeddings", None)
        limits = [x for x in (position_count, self.tokenizer.model_max_length) if x and x > 0]
        self.max_window = min(limits, default=sys.maxsize)
        self.window = min(window, self.max_window)
        # A classifier that reads the last position must find the text's end there.
        reads_last = getattr(self.model.config, "summary_type", None) == "last"
        self.padding_side = "left" if reads_last and head == "SequenceClassification" else "right"
        self.batch_size = batch_size

    def _get_window_sizes(self, hypotheses: Sequence[str]) -> tuple[int, int]:
        """Return the window size, and the text's part of it beside the longest hypothesis."""
        sizes = {text: len(self.tokenizer.tokenize(text)) for text in set(hypotheses)}
        longest = max(sizes, key=sizes.__getitem__, default="")
        reserved = self.tokenizer.num_special_tokens_to_add(bool(sizes)) + sizes.get(longest, 0)
        window = min(max(self.window, reserved + self.window // 2), self.max_window)
        if window - reserved < MIN_WINDOW // 2:
            raise WeakError(
                f"The hypothesis {longest[:60]!r}... takes {reserved} of the {window} word pieces "
                f"that the model reads. Shorten the label or the template."
            )
        return window, window - reserved

    def _predict_windows(
        self, texts: list[Any], hypotheses: Sequence[str] = (), **options: Any
    ) -> tuple[Any, list[np.ndarray]]:
        """Return the encoded windows that cover `texts`, and each window's logits."""
        window, text_size = self._get_window_sizes(hypotheses)
        encoded = self.tokenizer(
            texts,
            list(hypotheses) or None,
            truncation="only_first",
            max_length=window,
            stride=min(window // 4, text_size // 2),
            return_overflowing_tokens=True,
            **options,
        )
        names = [name for name in self.tokenizer.model_input_names if name in encoded]
        lengths = list(map(len, encoded["input_ids"]))
        order = np.argsort(lengths, kind="stable").tolist()  # similar lengths need little padding
        logits: dict[int, np.ndarray] = {}
        for rows in batched(order, self.batch_size, strict=False):
            batch = self.tokenizer.pad(
                {name: [encoded[name][row] for row in rows] for name in names},
                return_tensors="pt",
                padding_side=self.padding_side,
            )
            with torch.inference_mode():
                output = self.model(**batch.to(self.model.device)).logits
            logits.update(zip(rows, output.float().cpu().numpy(), strict=True))
        return encoded, [logits[row] for row in range(len(order))]

    def tag_words(self, texts: Sequence[Sequence[str]]) -> list[list[str]]:
        """Tag each word by its first piece, in the window where that is most central."""
        tags = [["O"] * len(words) for words in texts]
        margins = [[-1] * len(words) for words in texts]
        inputs = list(map(add_prefix_spaces, texts))
        encoded, logits = self._predict_windows(inputs, is_split_into_words=True)
        for row, text in enumerate(encoded["overflow_to_sample_mapping"]):
            words, best = encoded.word_ids(row), logits[row].argmax(axis=1).tolist()
            for piece, word in enumerate(words):
                margin = min(piece, len(words) - 1 - piece)
                starts_word = word is not None and (piece == 0 or words[piece - 1] != word)
                if starts_word and margin > margins[text][word]:
                    margins[text][word], tags[text][word] = margin, self.labels[best[piece]]
        return tags

    def classify_texts(self, texts: Sequence[str], hypotheses: Sequence[str] = ()) -> np.ndarray:
        """Return logits as texts by labels: the length-weighted mean over each text's windows."""
        encoded, logits = self._predict_windows(list(texts), hypotheses)
        text_indices = np.array(encoded["overflow_to_sample_mapping"])
        lengths = np.array(list(map(len, encoded["input_ids"])))
        totals = np.zeros((len(texts), len(self.labels)))
        np.add.at(totals, text_indices, np.array(logits) * lengths[:, None])
        return totals / np.bincount(text_indices, lengths)[:, None]
