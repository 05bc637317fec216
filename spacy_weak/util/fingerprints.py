"""Fingerprints of the code and files that a component depends on, for use as cache keys."""

import inspect
import io
import os
import pickle
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from spacy import about
from spacy.util import is_package, load_config, registry
lazy import huggingface_hub

from .cache import hash_values

# The functions that these packages register depend only on their settings, data and input.
_DETERMINISTIC_PACKAGES = {
    "spacy",
    "spacy_legacy",
    "spacy_transformers",
    "spacy_weak",
    "srsly",
    "thinc",
}
_PATH_KEY = re.compile(r"(.*_)?(paths?|files?|model|corpus|gold|vectors|cache)")
_MODEL_FACTORIES = (
    "weak_model",
    "weak_transformer",
    "weak_classifier",
    "weak_similar_texts",
    "weak_similar_phrases",
)


@cache
def get_package_versions() -> list[str]:
    """Return the versions of spacy_weak and spaCy."""
    return [version("spacy_weak"), about.__version__]


def is_installed(module: str) -> bool:
    """Return True if an imported module is part of Python or of an installed package."""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    if package in _DETERMINISTIC_PACKAGES or not isinstance(file, str):
        return module in sys.modules and module != "__main__"
    depth = module.count(".") + (Path(file).stem == "__init__")
    return _is_library_directory(Path(file).parents[min(depth, len(Path(file).parents) - 1)])


@cache
def _is_library_directory(directory: Path) -> bool:
    stdlib = Path(sysconfig.get_path("stdlib"))
    return directory.is_relative_to(stdlib) or any(directory.glob("*.dist-info"))


def get_defining_module(registered: Any) -> str:
    """Return the module name of a registered function, unwrapping `Language.component`."""
    if inspect.isfunction(registered) and registered.__module__ == "spacy.language":
        registered = next(iter(inspect.getclosurevars(registered).nonlocals.values()), registered)
    return getattr(registered, "__module__", None) or ""


def references_user_code(block: Any, lang: str | None) -> bool:
    """Return True if config or pattern data references code outside `_DETERMINISTIC_PACKAGES`.

    Such code may read any state, so its results can't be cached.
    """
    if isinstance(block, list | tuple):
        return any(references_user_code(x, lang) for x in block if not isinstance(x, str | int))
    if not isinstance(block, Mapping):
        return False
    for key, value in block.items():
        if key == "_" or (key == "@misc" and value == "spacy_weak.Imported.v1"):
            return True  # an extension attribute, which may have a getter; or a plain function
        if key == "factory" and isinstance(value, str):
            qualified = f"{lang}.{value}"
            key, value = "@factories", qualified if registry.has("factories", qualified) else value
        if str(key).startswith("@") and isinstance(value, str):
            function = registry.has(key[1:], value) and registry.get(key[1:], value)
            if get_defining_module(function).partition(".")[0] not in _DETERMINISTIC_PACKAGES:
                return True
    return references_user_code(list(block.values()), lang)


def find_referenced_paths(block: Any, is_path: bool = False) -> Iterator[Path]:
    """Yield the existing files and directories that a config block references."""
    if isinstance(block, Mapping):
        for key, value in block.items():
            is_block = key == "model" and isinstance(value, Mapping)  # a network's settings
            has_path = is_path or (bool(_PATH_KEY.fullmatch(str(key))) and not is_block)
            yield from find_referenced_paths(value, has_path)
    elif isinstance(block, list | tuple):
        for value in block:
            yield from find_referenced_paths(value, is_path)
    elif isinstance(block, str):
        # Under other keys, a label or a source's name might equal a directory's.
        exists = os.path.exists(block) if is_path else "." in block and os.path.isfile(block)
        if exists:
            yield Path(block)


def fingerprint_path(path: Path) -> str:
    """Return a hash that changes when `path`, or a file under it, is written."""
    files = (f for f in [path, *path.rglob("*")] if f.is_file() and f.suffix != ".pyc")
    stats = ((file.name, file.stat()) for file in sorted(files))
    return hash_values([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


def fingerprint_pipeline(model: str) -> str | None:
    """Return the fingerprint of a saved spaCy pipeline, or None if it can't be cached."""
    spec = find_spec(model) if model.isidentifier() and is_package(model) else None
    directory = Path(spec.origin).parent if spec and spec.origin else Path(model)
    file = next(directory.rglob("config.cfg"), None)
    if file is None:
        return None
    config = load_config(file, interpolate=True)
    components = config.get("components", {})
    if references_user_code([config["nlp"], components], config["nlp"]["lang"]) or any(
        block.get("factory") in _MODEL_FACTORIES for block in components.values()
    ):
        return None
    return hash_values(
        fingerprint_path(directory), list(map(fingerprint_path, find_referenced_paths(components)))
    )


def fingerprint_transformer(model: str) -> str | None:
    """Return the fingerprint of a Hugging Face model, or None if it is not downloaded."""
    if Path(model).exists():
        return fingerprint_path(Path(model))
    try:
        file = huggingface_hub.try_to_load_from_cache(model, "config.json")
    except ImportError, ValueError:  # loading the model reports the error
        return None
    return (
        hash_values(model, Path(file).parent.name) if isinstance(file, str) else None
    )  # its commit


def fingerprint_object(model: Any) -> str | None:
    """Hash an object such as a fitted estimator. Return None if it references user code."""
    state = io.BytesIO()  # the pickle is only hashed, and never stored or loaded
    try:
        _InstalledCodePickler(state).dump(model)
    except Exception:
        return None
    return hash_values(state.getvalue())


class _InstalledCodePickler(pickle.Pickler):
    """A pickler that rejects classes and functions of modules that are not installed."""

    def reducer_override(self, value: Any) -> Any:
        is_code = inspect.isclass(value) or inspect.isfunction(value)
        if is_code and not is_installed(value.__module__):
            raise pickle.PicklingError(value)
        return NotImplemented
