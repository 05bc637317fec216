"""The command `train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option
from weasel.util import parse_config_overrides

from ..errors import WeakError
from . import options as o
lazy from ..runs.training import train_model
lazy from ..runs.user_code import import_code


def train(
    context: Context,
    config: Annotated[Path, Argument(help="A training config.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The directory for model-best and model-last.")
    ],
    code: o.Code = None,
    gpu_id: Annotated[int, Option("--gpu-id", "-g", help="A GPU's ID, or -1 for the CPU.")] = -1,
    gold_only: Annotated[
        bool, Option("--gold-only", help="Ignore the weak labels, to measure what they add.")
    ] = False,
) -> None:
    """Train on the weak labels and then on the gold. A failed run keeps the earlier models.

    Takes spaCy's overrides, such as --paths.train corpus/aggregated.
    """
    for argument in context.args:
        if argument.startswith("--") and "." not in argument.partition("=")[0]:
            raise WeakError(f"`train` has no option {argument}. Overrides are --section.key VALUE.")
    overrides = parse_config_overrides(list(context.args), env_var="SPACY_CONFIG_OVERRIDES")
    if gold_only:
        overrides["corpora.train.gold_only"] = True
    import_code(code)
    train_model(config, output, overrides, gpu_id)
    print(f"Saved the trained model as {output / 'model-best'}.")
