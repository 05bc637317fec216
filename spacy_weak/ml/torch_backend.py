"""The PyTorch backend of an encoder. Import it lazily: it imports PyTorch."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import safetensors.torch
import torch
from thinc.api import get_torch_default_device
from transformers import AttentionInterface, AttentionMaskInterface, AutoConfig, AutoModel

from ..util.arrays import Bools, Floats, Ints
from .wordpieces import SHAPE_ID_COUNT

_BATCH_PIECES = 1024
_SHAPE_SCALE = 5.0  # shape embeddings start at zero, so they need a higher learning rate
_FLOAT32_ATTENTION = "spacy_weak_float32"
_SDPA = AttentionInterface()["sdpa"]


def _compute_attention(
    module: Any, query: Any, key: Any, value: Any, *args: Any, **kwargs: Any
) -> Any:
    """Compute attention in float32. In bfloat16 it is slow or depends on the batch."""
    with torch.autocast(query.device.type, enabled=False):
        return _SDPA(module, query.float(), key.float(), value.float(), *args, **kwargs)


AttentionInterface.register(_FLOAT32_ATTENTION, _compute_attention)
AttentionMaskInterface.register(_FLOAT32_ATTENTION, AttentionMaskInterface()["sdpa"])


class TorchBackend(torch.nn.Module):
    """A transformer with shape embeddings. `transformer` and `shapes` are stored weight names."""

    # A window is padded to a multiple of this, whatever else is in its batch. With bfloat16, other
    # padding rounds differently, and a text's labels would depend on the texts around it.
    padding_step = 4

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer, self.width = transformer, transformer.config.hidden_size
        # Frozen, so that the pieces in the training data stay comparable with all others.
        embeddings = transformer.get_input_embeddings().requires_grad_(False)
        self.shapes = torch.nn.Parameter(torch.zeros(SHAPE_ID_COUNT, embeddings.embedding_dim))
        if transformer.is_backend_compatible():
            transformer.set_attn_implementation(_FLOAT32_ATTENTION)
        self.eval()  # in training too: dropout is slow on a CPU, and masking words replaces it
        self.move_to(get_torch_default_device())

    def move_to(self, device: str | torch.device) -> None:
        self.to(device)
        self._optimizer: Any = None
        # Up to four times as fast on CPUs with these instructions. A GPU is fast enough without.
        features = torch.cpu.get_capabilities()
        has_bfloat16 = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        self._uses_bfloat16 = has_bfloat16 and self.shapes.device.type == "cpu"
        is_batch_invariant = self.transformer.is_backend_compatible() or not self._uses_bfloat16
        self.batch_pieces = _BATCH_PIECES if is_batch_invariant else 0

    def get_shape_vectors(self) -> Floats:
        """Return what is added to a piece's embedding, for each shape id."""
        return (_SHAPE_SCALE * self.shapes).numpy(force=True)

    def to_files(self) -> dict[str, bytes]:
        weights = {name: value.cpu().contiguous() for name, value in self.state_dict().items()}
        return {
            "config.json": self.transformer.config.to_json_string(use_diff=False).encode(),
            "weights.safetensors": safetensors.torch.save(weights),
        }

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        config = AutoConfig.for_model(**json.loads(files["config.json"]))
        backend = cls(AutoModel.from_config(config, trust_remote_code=False))
        backend.load_state_dict(safetensors.torch.load(files["weights.safetensors"]))
        return backend

    @contextmanager
    def use_mode(self, is_train: bool) -> Iterator[None]:
        """Set gradients and precision for calls of `encode`, which share the cast weights."""
        autocast = torch.autocast("cpu", torch.bfloat16, enabled=self._uses_bfloat16)
        with torch.set_grad_enabled(is_train), autocast:
            yield

    def encode(self, ids: Ints, shape_ids: Ints, mask: Bools) -> tuple[Floats, Callable]:
        """Return a vector for each position, and a callback that takes their gradient."""
        inputs = self.transformer.get_input_embeddings()(self._to_tensor(ids))
        shapes = torch.nn.functional.embedding(self._to_tensor(shape_ids), self.shapes)
        output = self.transformer(
            inputs_embeds=inputs + _SHAPE_SCALE * shapes,
            attention_mask=self._to_tensor(mask).long(),
        ).last_hidden_state.float()
        return output.numpy(force=True), lambda gradient: output.backward(self._to_tensor(gradient))

    def update_weights(self, learn_rate: float) -> None:
        """Apply and clear the accumulated gradients with one step of AdamW."""
        weights = [weight for weight in self.parameters() if weight.requires_grad]
        self._optimizer = self._optimizer or torch.optim.AdamW(weights, fused=True)
        self._optimizer.param_groups[0]["lr"] = learn_rate
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def _to_tensor(self, array: Any) -> torch.Tensor:
        return torch.as_tensor(array, device=self.shapes.device)
