"""Expands the short form of a labeller config, which declares each source in one block."""

from collections.abc import Iterator, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from spacy import util
from spacy.language import Language
from thinc.api import Config

from ..errors import SetupError
from ..util.files import read_json

type Blocks = dict[str, dict[str, Any]]  # the [components.*] blocks by name

BLANK_PREFIX = "blank:"


def load_labeller_config(path: str | Path, overrides: Mapping[str, Any] = frozendict()) -> Config:
    """Read a labeller in the short or the long form, as an uninterpolated spaCy config.

    User code that registers factories must be imported first.
    """
    overrides = dict(overrides)
    # A workflow passes `paths.base` to any labeller, and a blank pipeline if it has no base model.
    if "paths.base" in overrides:
        paths = util.load_config(path).get("paths")
        if paths is None or str(overrides["paths.base"]).startswith(BLANK_PREFIX):
            del overrides["paths.base"]
    config = util.load_config(path, overrides=overrides)
    config.setdefault("components", {})
    Language()  # registers the factories of all entry points
    if "pipeline" not in config.setdefault("nlp", {}):
        _add_base_components(config)
        config["nlp"]["pipeline"] = _sort_components(config.interpolate()["components"])
    _move_initialize_settings(config)
    _move_weights(config)
    return config


def read_pipeline_meta(name: str) -> dict[str, Any]:
    """Return the meta.json of a package or pipeline directory, or {} if there is none."""
    meta = (util.get_package_path(name) if util.is_package(name) else Path(name)) / "meta.json"
    return read_json(meta) if meta.is_file() else {}


def _add_base_components(config: Config) -> None:
    """Source every enabled component of `paths.base`, unless a block sources one already."""
    filled, blocks = config.interpolate(), config["components"]
    base = filled.get("paths", {}).get("base")
    if not base or base.startswith(BLANK_PREFIX):
        return
    if any(block["source"] == base for block in util.get_sourced_components(filled).values()):
        return
    if not (meta := read_pipeline_meta(base)):
        raise SetupError(
            f"The base model {base} is not installed. Run: python -m spacy weak download {base}"
        )
    for name in meta["pipeline"]:
        if name in blocks:
            raise SetupError(f"{base} has a component {name!r}. Rename [components.{name}].")
        blocks[name] = {"source": "${paths.base}"}


def _sort_components(blocks: Blocks) -> list[str]:
    """Return the sourced components, then the others in file order, then the aggregators.

    An aggregator whose output a later block reads goes directly before that block.
    """
    names = [name for name, block in blocks.items() if "factory" not in block]
    aggregators: list[str] = []
    for name, block in blocks.items():
        if _is_aggregator(block):
            aggregators.append(name)
        elif "factory" in block:
            inputs = set(_iter_strings({**block, "factory": None}))
            names += [*(other for other in aggregators if other in inputs), name]
            aggregators = [other for other in aggregators if other not in inputs]
    return [*names, *aggregators]


def _move_initialize_settings(config: Config) -> None:
    """Move the settings that only a component's `initialize` takes to [initialize.components]."""
    for name, block in config["components"].items():
        factory = _get_factory(block)
        accepted = _list_parameters(getattr(factory, "initialize", None))
        for key in sorted(block.keys() & accepted - _list_parameters(factory)):
            section = config.setdefault("initialize", {}).setdefault("components", {})
            if key in section.setdefault(name, {}):
                raise SetupError(
                    f"`{key}` of {name!r} is set in both [components.{name}] and "
                    f"[initialize.components]. Remove one."
                )
            section[name][key] = block.pop(key)


def _move_weights(config: Config) -> None:
    """Move each source's `weight` to the `weights` of the aggregators that come after it."""
    blocks = config["components"]
    weighted = [
        name
        for name, block in blocks.items()
        if "weight" in block and "weight" not in _list_parameters(_get_factory(block))
    ]
    if not weighted:
        return
    filled = config.interpolate()
    pipeline = filled["nlp"]["pipeline"]
    for name in weighted:
        del blocks[name]["weight"]
        weight = filled["components"][name]["weight"]
        if type(weight) not in (int, float) or not weight >= 0:
            raise SetupError(f"[components.{name}]: `weight` must be >= 0; got {weight!r}.")
        for other in pipeline[pipeline.index(name) + 1 :] if name in pipeline else ():
            if _is_aggregator(blocks.get(other, {})):
                weights = filled["components"][other].setdefault("weights", {})
                if name in weights:
                    raise SetupError(
                        f"{name!r} has a `weight`, and is in the `weights` of {other!r}. "
                        f"Remove one."
                    )
                weights[name] = weight
                blocks[other]["weights"] = dict(weights)


def _get_factory(block: Mapping[str, Any]) -> Any:
    """Return the class or function of a block's factory, or None if it has none."""
    name = block.get("factory", "")
    return util.registry.get("factories", name) if name in util.registry.factories else None


def _is_aggregator(block: Mapping[str, Any]) -> bool:
    return {"sources", "weights"} <= _list_parameters(_get_factory(block))


def _list_parameters(function: Any) -> set[str]:
    return set(signature(function).parameters) if callable(function) else set()


def _iter_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _iter_strings(item)
