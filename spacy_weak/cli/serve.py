"""The `serve` command."""

import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ..errors import WeakError
from . import options as o
from .init import download
lazy from ..runs.executor import RunOptions, run_corpus
lazy from ..runs.project import PROJECT_FILE, Project, read_project
lazy from ..runs.session import Session, list_voting_components
lazy from ..workbench.server.app import WorkbenchServer
lazy from ..workbench.server.corpus import ReportProgress


def serve(
    context: typer.Context,
    port: Annotated[int, Option(help="The port, on 127.0.0.1; 0 takes any free one.")] = 8765,
) -> None:
    """Edit a project's rules and gold in a browser. Takes --vars.NAME as `project run` does."""
    if not PROJECT_FILE.is_file():
        raise WeakError("There is no project.yml here. `spacy weak init DIRECTORY` writes one.")
    group = context.parent and context.parent.command
    server = make_server(group, _parse_overrides(context.args), port)
    print(f"The workbench is at {server.url} (Ctrl+C stops it).", flush=True)
    # NumPy releases the GIL often, and a request would wait 5 ms to get it back each time.
    sys.setswitchinterval(0.0005)
    with suppress(KeyboardInterrupt):
        server.run()


def make_server(group: Any, overrides: dict[str, str], port: int) -> WorkbenchServer:
    """Validate project.yml and bind the port. `group` is the Click group of `spacy weak`."""

    def parse_arguments(name: str, argv: list[str]) -> dict[str, Any]:
        return group.commands[name].make_context(name, argv).params

    read_project(parse_arguments, overrides)
    return WorkbenchServer(
        partial(read_project, parse_arguments, overrides), _open_session, download, port
    )


def _parse_overrides(argv: list[str]) -> dict[str, str]:
    overrides, remaining = {}, iter(argv)
    for argument in remaining:
        option, equals, inline_value = argument.partition("=")
        if not option.startswith("--vars."):
            raise WeakError(f"`serve` has no option {option}. It takes --port and --vars.NAME.")
        if (value := inline_value if equals else next(remaining, None)) is None:
            raise WeakError(f"{option} needs a value.")
        overrides[option.removeprefix("--")] = value
    return overrides


def _open_session(project: Project, report_progress: ReportProgress) -> Session:
    """Run the workflow's `download` and `parse` commands, and load the labeller."""

    def add_progress(options: RunOptions, activity: str) -> RunOptions:
        return replace(
            options,
            progress=lambda summary: report_progress(
                f"{activity}: {summary.doc_count:,} documents"
            ),
        )

    report_progress("Loading the labeller")
    if arguments := project.commands.get("download"):
        download(arguments["model"], arguments["timeout"])
    if arguments := project.commands.get("parse"):
        input_path, output_path = Path(arguments["input"]), Path(arguments["output"])
        nlp = o.load_command_pipeline(arguments["pipeline"], arguments, output_path)
        options = add_progress(o.make_run_options(arguments), "Parsing")
        run_corpus(
            nlp, list_voting_components(nlp, keep_fitted=True), input_path, output_path, options
        )
    session = o.make_session(project.labeller, project.session_arguments)
    session.options = add_progress(session.options, "Running the labelling functions")
    return session
