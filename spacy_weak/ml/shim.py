"""The Thinc shim of an encoder: its updates, its device and its serialization."""

from typing import Any, Self

import srsly
from thinc.api import Model, Optimizer, Shim

from .encoder import Encoder

_WARMUP_FRACTION = 0.1


class EncoderShim(Shim):
    """Replaces Thinc's PyTorch shim, which pickles weights and updates them more slowly."""

    def __init__(self, learn_rate: float) -> None:
        super().__init__(None)
        self.learn_rate = learn_rate
        self.progress: float | None = None  # from 0 to 1, if the end of training is known
        self.encoder: Any = None

    @property
    def is_optimized(self) -> bool:
        return self.encoder is not None and self.encoder.is_optimized

    def to_files(self) -> dict[str, bytes]:
        return self.encoder.to_files() if self.encoder else {}

    def load_files(self, files: dict[str, bytes]) -> None:
        if files:
            self.encoder = Encoder.from_files(files)

    def to_device(self, device_type: str, device_id: int) -> None:
        if self.encoder:
            self.encoder.backend.move_to("cpu" if device_type == "cpu" else f"cuda:{device_id}")

    def finish_update(self, optimizer: Optimizer) -> None:
        """Update the encoder. Pretrained weights need a far lower rate than that of `optimizer`."""
        self.encoder.backend.update_weights(self.learn_rate * _get_rate_factor(self.progress))

    def to_bytes(self) -> bytes:
        return srsly.msgpack_dumps(self.to_files())

    def from_bytes(self, data: bytes) -> Self:
        self.load_files(srsly.msgpack_loads(data))
        return self


def get_encoder_layers(model: Model) -> list[Model]:
    return [x for x in model.walk() if any(isinstance(shim, EncoderShim) for shim in x.shims)]


def get_encoder_shims(model: Model) -> list[EncoderShim]:
    return [shim for x in model.walk() for shim in x.shims if isinstance(shim, EncoderShim)]


def _get_rate_factor(progress: float | None) -> float:
    """Return the learning rate multiplier: a linear warmup, then a linear decay."""
    if progress is None:
        return 0.5
    return max(min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION)), 0.01)
