"""The prompt and pooling that an embedding model declares in its sentence-transformers files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
lazy import huggingface_hub
lazy import safetensors.numpy
lazy from huggingface_hub.errors import EntryNotFoundError

from ..errors import SetupError
from ..util.arrays import Floats
from ..util.files import read_json

# Each takes the piece vectors of one text and the index of the first piece to pool.
_POOLERS = {
    "cls": lambda x, start: x[start],
    "max": lambda x, start: x[start:].max(0),
    "mean": lambda x, start: x[start:].mean(0),
    "mean_sqrt_len_tokens": lambda x, start: x[start:].sum(0) / (len(x) - start) ** 0.5,
    "weightedmean": lambda x, start: np.average(x[start:], 0, np.arange(start, len(x)) + 1),
    "lasttoken": lambda x, start: x[-1],
}
# The Boolean keys `pooling_mode_<flag>` that preceded the key `pooling_mode`.
_FLAGS = [
    "cls_token",
    "max_tokens",
    "mean_tokens",
    "mean_sqrt_len_tokens",
    "weightedmean_tokens",
    "lasttoken",
]
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {"Tanh": np.tanh, "Identity": np.asarray}
# E5 models state their prompt only in the model card.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large)(?!.*instruct)", re.IGNORECASE)
_E5_MODEL_CARD = b'should start with "query: "'


@dataclass(frozen=True)
class SentenceConfig:
    prompt: str
    pooling_modes: list[str]
    include_prompt: bool
    dense_layers: list[tuple[dict[str, Floats], str]]  # the weights and the activation

    @classmethod
    def load(cls, name: str, prompt: str | None = None) -> Self:
        """Read the files of the model `name`. A `prompt` other than None overrides its own."""
        pooling, dense_layers = {}, []
        modules_file = _find_file(name, "modules.json")
        for module in read_json(modules_file) if modules_file else []:
            module_type = module["type"].rpartition(".")[2]
            if module_type in ("Transformer", "Normalize"):
                continue
            _validate_supported(name, "module", module_type, ["Pooling", "Dense"])
            config = read_json(_require_file(name, f"{module['path']}/config.json"))
            if module_type == "Pooling":
                pooling = config
                continue
            activation = config["activation_function"].rpartition(".")[2]
            _validate_supported(name, "activation", activation, _ACTIVATIONS)
            weights_file = _require_file(name, f"{module['path']}/model.safetensors")
            dense_layers.append((safetensors.numpy.load_file(weights_file), activation))
        flagged = [
            x
            for x, flag in zip(_POOLERS, _FLAGS, strict=True)
            if pooling.get(f"pooling_mode_{flag}")
        ]
        modes = np.atleast_1d(pooling.get("pooling_mode") or flagged or "mean").tolist()
        for mode in modes:
            _validate_supported(name, "pooling mode", mode, _POOLERS)
        prompt = _read_prompt(name) if prompt is None else prompt
        return cls(prompt, modes, pooling.get("include_prompt", True), dense_layers)

    def to_data(self) -> dict[str, Any]:
        return {
            "prompt": self.prompt,
            "pooling_modes": self.pooling_modes,
            "include_prompt": self.include_prompt,
            "dense_layers": self.dense_layers,
        }

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        return cls(
            data["prompt"], data["pooling_modes"], data["include_prompt"], data["dense_layers"]
        )

    @property
    def is_plain_mean(self) -> bool:
        return self.pooling_modes == ["mean"] and not (self.prompt or self.dense_layers)

    def pool_vectors(self, vectors: Floats, prompt_length: int) -> Floats:
        """Reduce a text's piece vectors, of which `prompt_length` follow the start token."""
        start = 1 + prompt_length if prompt_length and not self.include_prompt else 0
        pooled = np.concatenate([_POOLERS[mode](vectors, start) for mode in self.pooling_modes])
        for weights, activation in self.dense_layers:
            pooled = weights["linear.weight"] @ pooled + weights.get("linear.bias", 0)
            pooled = _ACTIVATIONS[activation](pooled)
        return pooled


def _read_prompt(name: str) -> str:
    """Return the default prompt, or else the query prompt, since the comparison is symmetric."""
    file = _find_file(name, "config_sentence_transformers.json")
    config = read_json(file) if file else {}
    if prompt := (config.get("prompts") or {}).get(config.get("default_prompt_name") or "query"):
        return prompt
    model_card = Path(name, "README.md")
    is_e5_copy = model_card.is_file() and _E5_MODEL_CARD in model_card.read_bytes()
    return "query: " if is_e5_copy or _E5_NAME.search(Path(name).name) else ""


def _validate_supported(name: str, setting: str, value: str, supported: Any) -> None:
    if value not in supported:
        raise SetupError(
            f"Can't load the encoder {name!r}: its {setting} {value!r} is not one of "
            f"{list(supported)}. Use another embedding model."
        )


def _require_file(name: str, filename: str) -> Path:
    if file := _find_file(name, filename):
        return file
    raise SetupError(f"Can't load the encoder {name!r}: modules.json needs the file {filename}.")


def _find_file(name: str, filename: str) -> Path | None:
    """Return the path of a model's file, or None. The Hub is asked only on a cache miss."""
    if Path(name).is_dir():
        return file if (file := Path(name, filename)).is_file() else None
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, filename)
        path = cached or huggingface_hub.hf_hub_download(name, filename)
    except EntryNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"Can't load {filename} of the encoder {name!r}: {error}") from None
    return Path(path) if isinstance(path, str) else None
