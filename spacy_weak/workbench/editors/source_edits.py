"""Adds a source to a labeller config, removes one, or sets its weight.

A config with `[nlp] pipeline` has the long form: a source's files are under
[initialize.components], and its weight is in the aggregator's `weights`. Without it, the source's
own block has them.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from ...errors import WeakError
from ...pipeline.aggregator import Aggregator
from ...pipeline.sources.source import Source
from ...tokens.gold import GOLD_GROUP
from ...tokens.votes import UNCERTAIN_SUFFIX
from ..responses import RuleType
from .config_files import ConfigFile
from .file_edits import FileEdit

RULE_DIRECTORY = Path("assets/rules")
_PIPELINE = ("nlp", "pipeline")
_INITIALIZE = ("initialize", "components")
_SOURCE_NAME = re.compile(r"[^\W\d][\w-]{0,49}")
_FACTORIES: dict[RuleType, str] = {
    "words": "weak_gazetteer",
    "regex": "weak_regex",
    "tokens": "weak_matcher",
    "etf": "weak_etf_matcher",
    "examples": "weak_similar_phrases",
}
# The suffix and the initial text of a file whose rules have labels of their own.
_LABELLED_FILES: dict[RuleType, tuple[str, str]] = {
    "words": (".csv", "text,label\n"),
    "regex": (".tsv", "pattern\tlabel\n"),
    "tokens": (".jsonl", ""),
    "etf": (".toml", ""),
    "examples": (".csv", "text,label\n"),
}


def add_source(
    config: ConfigFile,
    aggregator: Aggregator,
    name: str,
    rule_type: RuleType,
    label: str | None,
    settings: Mapping[str, object],
) -> tuple[Path, list[FileEdit]]:
    """Declare a source. Return the path of its rule file, and the edit that creates that file.

    A file that exists, such as that of a removed source, is used as it is.
    """
    _validate_source_name(name, config)
    suffix, text = _LABELLED_FILES[rule_type]
    if label and rule_type == "etf":
        raise WeakError(
            "`label` must be unset for ETF patterns: their named groups are the labels."
        )
    if label and rule_type != "tokens":
        suffix, text = ".txt", ""
    path = RULE_DIRECTORY / f"{name}{suffix}"
    file_settings = {"path": path.as_posix()} | ({"label": label} if label else {})
    task_settings = aggregator.task.view.source_settings.get(rule_type, {})
    block = {"factory": _FACTORIES[rule_type], **task_settings, **settings}
    first_aggregator = _list_trailing_aggregators(aggregator)[0]
    if config.has_value(_PIPELINE):
        config.insert_item(_PIPELINE, name, before=first_aggregator)
        for section in (_INITIALIZE[:1], _INITIALIZE):
            if not config.has_value(section):
                config.add_section(section, {})
        config.set_value((*_INITIALIZE, name), file_settings)
    else:
        block |= file_settings
    config.add_section(("components", name), block, before=("components", first_aggregator))
    if aggregator.sources is not None:
        config.insert_item(("components", aggregator.name, "sources"), name)
    return path, [] if path.exists() else [FileEdit(path, None, text)]


def _validate_source_name(name: str, config: ConfigFile) -> None:
    if not _SOURCE_NAME.fullmatch(name):
        raise WeakError(
            "A source's name must start with a letter, and have at most 50 letters, digits, "
            f"underscores and hyphens; got {name!r:.60}."
        )
    if name == GOLD_GROUP or name.endswith(UNCERTAIN_SUFFIX):
        raise WeakError(f"The source name {name!r} is reserved.")
    if name.casefold() in map(str.casefold, config.list_keys(("components",))):
        raise WeakError(f"{config.path} has a component {name!r} already.")


def _list_trailing_aggregators(aggregator: Aggregator) -> list[str]:
    """Return `aggregator`'s name, after those of the aggregators that directly precede it."""
    names = aggregator.nlp.pipe_names
    start = end = names.index(aggregator.name)
    while start and isinstance(aggregator.nlp.get_pipe(names[start - 1]), Aggregator):
        start -= 1
    return names[start : end + 1]


def remove_source(config: ConfigFile, aggregator: Aggregator, name: str) -> None:
    """Remove every mention of the source `name` from the config. Its rule files stay."""
    pipeline = aggregator.nlp.pipeline
    if readers := [
        x for x, pipe in pipeline if isinstance(pipe, Source) and name in pipe.list_input_groups()
    ]:
        raise WeakError(
            f"The votes of {name!r} are an input of {', '.join(map(repr, readers))}. Remove "
            f"that first, or change its settings in {config.path}."
        )
    for path in (_PIPELINE, ("nlp", "disabled")):
        config.remove_item(path, name)
    config.remove_value(("components", name))
    config.remove_value((*_INITIALIZE, name))
    for block in (("components", x) for x, pipe in pipeline if isinstance(pipe, Aggregator)):
        config.remove_item((*block, "sources"), name)
        config.remove_value((*block, "weights", name))
        config.remove_value((*block, "dependencies", name))
        for other in config.list_keys((*block, "dependencies")):
            config.remove_item((*block, "dependencies", other), name)


def set_source_weight(config: ConfigFile, aggregator: Aggregator, name: str, weight: float) -> None:
    """Set the weight where the config has it, or else where the config's form puts it."""
    in_block = ("components", name, "weight")
    in_aggregator = ("components", aggregator.name, "weights", name)
    is_long_form = config.has_value(_PIPELINE) or config.has_value(in_aggregator)
    path = in_aggregator if is_long_form and not config.has_value(in_block) else in_block
    config.set_value(path, int(weight) if weight.is_integer() else weight)
