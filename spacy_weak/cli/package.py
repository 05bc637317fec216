"""The command `package`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import WeakError
from . import options as o
lazy from ..runs.packaging import build_wheel
lazy from ..runs.user_code import list_user_modules


@o.add_shared_options("code")
def package(
    input: Annotated[Path, Argument(help="The directory of a saved model or pipeline.")],
    output: Annotated[Path, Argument(help="The directory to create the package's directory in.")],
    name: Annotated[str, Option(help="The package's name, after the language code.")],
    version: Annotated[str, Option(help="The package's version.")] = "0.0.0",
    if_newer_than: Annotated[
        Path | None,
        Option(help="Build nothing if INPUT is missing, or older than this saved pipeline."),
    ] = None,
    **given: Any,
) -> None:
    """Build a wheel of a pipeline, with its requirements and the modules of --code."""
    meta_path = input / "meta.json"
    if if_newer_than and not (
        meta_path.is_file()
        and meta_path.stat().st_mtime >= (if_newer_than / "meta.json").stat().st_mtime
    ):
        print(f"Skipped {input}, which is missing or older than {if_newer_than}.")
        return
    if not meta_path.is_file():
        raise WeakError(f"{input} is no saved pipeline: it has no meta.json.")
    if output.resolve().is_relative_to(input.resolve()):
        raise WeakError(f"{output} is inside the pipeline {input}. Choose a path outside it.")
    nlp = o.load_command_pipeline(str(input), given)
    wheel = build_wheel(nlp, input, output, name, version, list_user_modules())
    requirements = ", ".join(nlp.meta["requirements"]) or "only spaCy"
    print(f"Built {wheel}, which requires {requirements}.")
