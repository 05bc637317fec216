"""The settings of a project, read from the commands of its workflow in project.yml."""

import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

from weasel.util import load_project_config

from ..corpus.readers import ReaderOptions
from ..errors import WeakError, validate_choice

type Split = Literal["train", "dev"]
type Arguments = dict[str, Any]  # of one `spacy weak` command, by parameter name
type ParseArguments = Callable[[str, list[str]], Arguments]  # takes a command's name and its argv

PROJECT_FILE = Path("project.yml")
END_MODEL_PATH = Path("training/model-best")
GOLD_VARIABLES: dict[Split, str] = {"dev": "dev", "train": "gold"}
_DEFAULT_GOLD_PATHS = {"dev": "assets/measure.jsonl", "train": "assets/gold.jsonl"}
_COMMAND_NAMES = ("download", "parse", "annotate", "aggregate", "combine", "evaluate")


@dataclass(frozen=True)
class Project:
    """What a project's workflow passes to `spacy weak`."""

    config: dict[str, Any]  # project.yml, interpolated
    overrides: dict[str, str]
    commands: dict[str, Arguments]
    session_arguments: Arguments
    labeller: str
    code: Path | None
    corpus: Path  # the input of the labelling functions
    inputs: list[Path]  # the files that the workflow reads, except those that the labeller names
    gold: dict[Split, str]  # "" if the variable is unset

    def get_gold_path(self, split: Split) -> Path:
        """Return the gold path of `split`, or a default path if its variable is unset."""
        return Path(self.gold[split] or _DEFAULT_GOLD_PATHS[split])


def read_project(parse_arguments: ParseArguments, overrides: dict[str, str]) -> Project:
    """Read project.yml in the working directory. `overrides` has keys such as "vars.gold"."""
    try:
        config = load_project_config(Path.cwd(), overrides=overrides)
    except (Exception, SystemExit) as error:  # weasel prints the reason and exits
        reason = "see the terminal" if isinstance(error, SystemExit) else error
        raise WeakError(f"{PROJECT_FILE} is not valid: {reason}") from None
    for name in overrides:
        validate_choice("The variable", name.removeprefix("vars."), config["vars"])
    commands = _parse_commands(parse_arguments, config)
    if "aggregate" not in commands:
        raise WeakError(f"No command of {PROJECT_FILE} runs `spacy weak aggregate`.")
    arguments = _get_session_arguments(commands)
    texts = commands.get("parse", arguments)["input"]
    inputs = [PROJECT_FILE, texts, arguments["pipeline"], arguments["code"]]
    dev = overrides.get("vars.dev", config["vars"].get("dev"))
    return Project(
        config=config,
        overrides=overrides,
        commands=commands,
        session_arguments=arguments,
        labeller=arguments["pipeline"],
        code=arguments["code"],
        corpus=Path(arguments["input"]),
        inputs=[Path(name) for name in inputs if name],
        gold={
            "dev": dev or "",
            "train": arguments["gold"] or commands.get("combine", arguments)["gold"],
        },
    )


def _parse_commands(
    parse_arguments: ParseArguments, config: dict[str, Any]
) -> dict[str, Arguments]:
    """Return the arguments of the first call of each command in `_COMMAND_NAMES`."""
    commands: dict[str, Arguments] = {}
    for line in (line for step in config.get("commands", ()) for line in step["script"]):
        name, _, argument_text = line.partition("spacy weak ")[2].partition(" ")
        if name not in _COMMAND_NAMES or name in commands:
            continue
        if sys.platform == "win32":  # a backslash is a path separator, not an escape
            argument_text = argument_text.replace("\\", "\\\\")
        try:
            arguments = parse_arguments(name, shlex.split(argument_text))
        except Exception as error:
            raise WeakError(f"{PROJECT_FILE}, `spacy weak {name}`: {error}") from None
        commands[name] = arguments | {
            "code": Path(code) if (code := arguments.get("code")) else None
        }
    return commands


def _get_session_arguments(commands: dict[str, Arguments]) -> Arguments:
    """Return the arguments of `aggregate`, with the input of `annotate` if it reads its output."""
    arguments, annotate = dict(commands["aggregate"]), commands.get("annotate")
    if annotate and Path(annotate["output"]) == Path(arguments["input"]):
        arguments |= {"input": annotate["input"], "cache": annotate["output"]}
        if "parse" not in commands:
            names = annotate.keys() & {field.name for field in fields(ReaderOptions)}
            arguments |= {name: annotate[name] for name in names}
    return arguments | {"cache": arguments["cache"] and Path(arguments["cache"])}
