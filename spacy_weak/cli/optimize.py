"""The command `optimize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..util.paths import validate_output_path
from . import options as o
lazy from ..runs import optimizing
lazy from ..runs.user_code import list_user_files


@o.add_shared_options(*o.PIPELINE_OPTIONS, *o.READER_OPTIONS)
def optimize(
    model: Annotated[str, Argument(help="A trained model, or a saved or installed pipeline.")],
    output: Annotated[Path, Argument(help="The directory to save the copy to.")],
    texts: Annotated[
        str, Option(help="Texts on which to compare the copy's predictions and speed with MODEL's.")
    ] = "",
    keep_base: Annotated[
        bool, Option("--keep-base", help="Keep the base model's components that no source reads.")
    ] = False,
    **arguments: Any,
) -> None:
    """Save a copy of a model that runs without PyTorch, with int8 weights."""
    validate_output_path(output, model, texts, arguments["code"], output_type="pipeline")
    nlp = o.load_command_pipeline(model, arguments, output)
    reader_options = o.make_run_options(arguments).reader_options
    report = optimizing.save_optimized_copy(
        nlp, output, Path(texts) if texts else None, reader_options, keep_base, list_user_files()
    )
    print(report.format(output))
