"""A Thinc model as named files. An encoder's weights are safetensors; nothing is pickled."""

from collections.abc import Iterator
from contextlib import contextmanager

from thinc.api import Model

from .shim import EncoderShim, get_encoder_layers

_THINC_FILE = "layers.msgpack"


def serialize_model(model: Model) -> dict[str, bytes]:
    with _detach_encoders(model) as encoders:
        files = {_THINC_FILE: model.to_bytes()}
    for prefix, shim in encoders.items():
        files.update((prefix + name, content) for name, content in shim.to_files().items())
    return files


def deserialize_model(model: Model, files: dict[str, bytes]) -> None:
    with _detach_encoders(model) as encoders:
        model.from_bytes(files[_THINC_FILE])
    for prefix, shim in encoders.items():
        shim.load_files(
            {n.removeprefix(prefix): x for n, x in files.items() if n.startswith(prefix)}
        )


@contextmanager
def _detach_encoders(model: Model) -> Iterator[dict[str, EncoderShim]]:
    """Remove the encoders from `model` temporarily, and yield them by filename prefix."""
    nodes = get_encoder_layers(model)
    shims: list = [node.shims.pop() for node in nodes]
    try:
        yield {f"encoder{index or ''}.": shim for index, shim in enumerate(shims)}
    finally:
        for node, shim in zip(nodes, shims, strict=True):
            node.shims.append(shim)
