"""Register `spacy weak` and its commands."""

import gc
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import srsly
import typer
from spacy.cli import app as spacy_app

from ..errors import WeakError
from . import (
    analyze,
    annotate,
    estimate,
    etf,
    export,
    init,
    optimize,
    package,
    serve,
    suggest,
    train,
    training,
)

app = typer.Typer(
    name="weak",
    help="Weak supervision: from labelling functions to training data.",
    no_args_is_help=True,
)
spacy_app.add_typer(app)

_FREE_TEXT_PARAMETERS = ("text", "span")  # quotes in their values are not stripped


def _handle_cli_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Print `WeakError`, `OSError` and `MemoryError` to stderr, and exit with status 1."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        arguments = {
            name: value if name in _FREE_TEXT_PARAMETERS else _strip_quotes(value)
            for name, value in arguments.items()
        }
        if arguments.get("code") == Path():  # --code ""
            arguments["code"] = None
        if context := arguments.get("context"):
            context.args = _strip_quotes(context.args)
        gc.freeze()  # so that the garbage collector does not traverse spaCy's imports
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(
                f"Warning: {message}", file=sys.stderr
            )
            try:
                command(**arguments)
            except BrokenPipeError:
                raise
            except (WeakError, OSError, MemoryError) as error:
                message = str(error) or "out of memory."
                print(f"Error: {message}{_format_step_hint(arguments, message)}", file=sys.stderr)
                raise typer.Exit(1) from None
            finally:
                gc.unfreeze()  # some extension modules report frozen objects as leaks at exit

    return run_command


def _strip_quotes(value: Any) -> Any:
    """Strip the quotes of an argument in project.yml, which Windows passes on to the command."""
    if isinstance(value, list):
        return list(map(_strip_quotes, value))
    text = str(value)
    if isinstance(value, str | Path) and len(text) > 1 and text[0] == text[-1] in "\"'":
        return type(value)(text[1:-1])
    return value


def _format_step_hint(arguments: dict[str, Any], message: str) -> str:
    """Return a sentence that names the step of project.yml that writes a missing input, if any."""
    path = arguments.get("input")
    if not path or path.exists() or str(path) not in message:
        return ""
    with suppress(OSError, ValueError, KeyError, TypeError):
        project: Any = srsly.read_yaml("project.yml")
        for step in project["commands"]:  # the first step that names the path writes it
            if any(Path(x.strip("\"'")) == path for line in step["script"] for x in line.split()):
                name = step["name"]
                return f" The step {name!r} writes it: run `python -m spacy project run {name}`."
    return ""


for _name, _command in {
    "init": init.init,
    "download": init.download,
    "parse": annotate.parse,
    "annotate": annotate.annotate,
    "aggregate": annotate.aggregate,
    "export": export.export,
    "convert": export.convert,
    "analyze": analyze.analyze,
    "explain": analyze.explain,
    "report": analyze.report,
    "compare": analyze.compare,
    "suggest": suggest.suggest,
    "combine": training.combine,
    "optimize": optimize.optimize,
    "evaluate": training.evaluate,
    "apply": annotate.apply,
    "package": package.package,
    "estimate": estimate.estimate,
    "etf": etf.show_etf,
}.items():
    app.command(_name)(_handle_cli_errors(_command))
_EXTRA_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command("serve", context_settings=_EXTRA_ARGUMENTS)(_handle_cli_errors(serve.serve))
app.command("train", context_settings=_EXTRA_ARGUMENTS)(_handle_cli_errors(train.train))
