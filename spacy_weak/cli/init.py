"""The commands that set a project up: `init` and `download`."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Annotated, Any

from spacy.util import is_package
from typer import Argument, Option

from ..errors import WeakError
from ..util.atomic import write_atomically
from . import options as o
lazy from ..corpus.readers import ReaderOptions
lazy from ..runs import templates


@o.add_shared_options("format", "split", *o.GOLD_READER_OPTIONS)
def init(
    directory: Annotated[Path, Argument(help="The directory to write the project to.")],
    task: Annotated[str, Option(help="tagger or classifier.")] = "tagger",
    labels: Annotated[str | None, Option(help="Your labels, separated by commas.")] = None,
    texts: Annotated[Path | None, Option(help="Your texts, in any input format.")] = None,
    gold: Annotated[Path | None, Option(help="Gold to train on, in any input format.")] = None,
    dev: Annotated[Path | None, Option(help="Gold to score on, in any input format.")] = None,
    lang: Annotated[str, Option(help="The language of the texts, as a spaCy code.")] = "en",
    **reader_options: Any,
) -> None:
    """Write a project for your --labels and --texts, or without them a sample project."""
    options = ReaderOptions(**reader_options)
    if labels is not None and texts:
        lang = str(o.make_blank_pipeline(texts, lang).lang)
        files = templates.make_empty_project(
            task, templates.parse_labels(labels), lang, texts, {"gold": gold, "dev": dev}, options
        )
        commands = [
            "python -m spacy weak serve        # to write rules and annotate gold",
            "python -m spacy project run all   # to train",
        ]
    elif labels is not None or texts or gold or dev or lang != "en" or options != ReaderOptions():
        raise WeakError(
            "A project of your own needs both --labels and --texts. For the sample project, "
            "pass no option but --task."
        )
    else:
        files, commands = templates.list_sample_files(task), ["python -m spacy project run all"]
    templates.write_project(directory, files)
    print(
        f"Wrote {len(files)} files to {directory}. In that directory, run:", *commands, sep="\n  "
    )


def download(
    model: Annotated[str, Argument(help="A trained pipeline, such as en_core_web_sm.")],
    timeout: Annotated[
        float, Option(help="The timeout of each download method, in seconds.")
    ] = 180,
) -> None:
    """Install a base model if it is missing: by `spacy download`, else from conda-forge."""
    if model.startswith("blank:") or is_package(model) or (Path(model) / "config.cfg").is_file():
        print(f"{model} is installed already.")
        return
    if not re.fullmatch(r"[a-z]{2,3}_\w+", model):
        raise WeakError(f"{model} is neither a pipeline directory nor a name like en_core_web_sm.")
    print(f"Downloading {model} ...", flush=True)
    error_message = _run_process([sys.executable, "-m", "spacy", "download", model], timeout)
    if error_message and (micromamba := shutil.which("micromamba")):
        print(f"`spacy download` failed ({error_message}). Trying conda-forge ...", flush=True)
        error_message = _install_from_conda_forge(micromamba, model, timeout)
    if error_message:
        raise WeakError(
            f"Can't install {model} ({error_message}). Run one of these, then try again:\n"
            f"  python -m spacy download {model}\n"
            f"  conda install -c conda-forge spacy-model-{model}"
        )
    print(f"Installed {model}.")


def _run_process(command: list[str], timeout: float) -> str | None:
    """Run `command`, and return an error message if it fails."""
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return f"timeout after {timeout:g} seconds"
    lines = (process.stderr.strip() or process.stdout.strip() or "no message").splitlines()
    return lines[-1][:120] if process.returncode else None


def _install_from_conda_forge(micromamba: str, model: str, timeout: float) -> str | None:
    """Copy the conda package of `model` to site-packages. Return an error message on failure."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        prefix = Path(temporary_directory, "env")
        options = ["--override-channels", "-c", "conda-forge", "--no-deps"]
        command = [micromamba, "create", "-y", "-p", str(prefix), *options, f"spacy-model-{model}"]
        if error_message := _run_process(command, timeout):
            return error_message
        metadata = next(prefix.rglob(f"{model}-*.dist-info"), None)
        if metadata is None:
            return "the conda package does not contain the model"
        # The metadata is copied last, since it marks the package as installed.
        for directory in (metadata.with_name(model), metadata):
            with write_atomically(Path(sysconfig.get_path("purelib"), directory.name)) as target:
                shutil.copytree(directory, target)
    return None
