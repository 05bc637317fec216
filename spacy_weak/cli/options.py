"""The arguments and options that several commands share, and the objects built from them."""

from collections.abc import Callable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import spacy
import srsly
from spacy.language import Language
from typer import Argument, Option
lazy from tqdm import tqdm

from ..errors import WeakError
from ..util.paths import validate_output_path
lazy from ..corpus.readers import ReaderOptions
lazy from ..corpus.shards import ShardDirectory
lazy from ..ml.spacy_models import load_pipeline
lazy from ..runs.executor import RunOptions, RunSummary
lazy from ..runs.session import Session, get_final_aggregator
lazy from ..runs.user_code import drop_bytecode, import_code, list_user_files
lazy from ..runs.workers import Workers
lazy from ..util.fingerprints import find_referenced_paths

Pipeline = Annotated[str, Argument(help="A .cfg file, or a saved or installed pipeline.")]
Input = Annotated[
    Path, Argument(help="A file of texts or Docs, or a directory of such files or of shards.")
]
Code = Annotated[
    Path | None, Option("--code", "-c", help="A Python file that registers functions.")
]
AggregatorName = Annotated[
    str | None, Option("--aggregator", help="The aggregator's name; by default the last.")
]
GoldPath = Annotated[str, Option(help="Gold documents, in any input format.")]
Lang = Annotated[
    str | None, Option(help="The tokenizer's language; by default the corpus's, or en.")
]


def _define_reader_option(description: str, value_type: Any = str | None) -> Any:
    return Annotated[value_type, Option(help=description, rich_help_panel="Reading the input")]


def _define_worker_option(description: str, value_type: Any, *flags: str) -> Any:
    return Annotated[value_type, Option(*flags, help=description, rich_help_panel="Large corpora")]


# The annotation of each shared option, by parameter name.
_ANNOTATIONS: dict[str, Any] = {
    "name": AggregatorName,
    "cache": Annotated[
        Path | None, Option(help="A directory that caches the votes, if INPUT lacks them.")
    ],
    "code": Code,
    "settings": Annotated[
        list[str] | None, Option("--set", help="Override the config: section.key=value.")
    ],
    "format": _define_reader_option(
        "txt, jsonl, json, csv, conll or spacy; by default from the file's name."
    ),
    "split": _define_reader_option(
        "How to split a .txt file: lines (default), paragraphs or none (default in directories)."
    ),
    "text_key": _define_reader_option("The key or column that has the text.", str),
    "label_key": _define_reader_option(
        "The key or column that has the gold; `none` reads no gold."
    ),
    "encoding": _define_reader_option(
        "The text encoding, such as cp1252 or utf-16; by default UTF-8."
    ),
    "offsets": _define_reader_option(
        "The unit of offsets: characters or utf-16, with -lf appended if CRLF counts as 1; "
        "by default the unit that fits the text."
    ),
    "span_label": _define_reader_option("The label of bare B and I tags; by default ENTITY."),
    "empty_labels": _define_reader_option(
        "What doccano's empty labels mean: negative, or missing (never annotated)."
    ),
    "tool": _define_reader_option(
        "The annotation tool: plain, doccano, label-studio or gliner; by default detected."
    ),
    "skip": _define_reader_option("Skip this many documents at the start.", int),
    "limit": _define_reader_option("Read at most this many documents.", int | None),
    "skip_errors": _define_worker_option(
        "Log invalid documents and continue.", bool, "--skip-errors"
    ),
    "n_process": _define_worker_option("The number of worker processes.", int, "--n-process", "-n"),
    "scheduler": _define_worker_option("The address of a Dask scheduler.", str),
}
# The defaults other than None.
_DEFAULTS = {"text_key": "text", "skip": 0, "skip_errors": False, "n_process": 1, "scheduler": ""}

PIPELINE_OPTIONS = ("code", "settings")
SESSION_OPTIONS = ("name", "cache", *PIPELINE_OPTIONS)
GOLD_READER_OPTIONS = (
    "text_key",
    "label_key",
    "encoding",
    "offsets",
    "span_label",
    "empty_labels",
    "tool",
)
READER_OPTIONS = ("format", "split", *GOLD_READER_OPTIONS, "skip", "limit")
WORKER_OPTIONS = ("skip_errors", "n_process", "scheduler")


def add_shared_options(*names: str) -> Callable[[Any], Any]:
    """Add the shared options `names` to a command, which receives them in its `**arguments`."""

    def decorate_command(command: Any) -> Any:
        *parameters, _ = signature(command).parameters.values()
        parameters += [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=_DEFAULTS.get(name),
                annotation=_ANNOTATIONS[name],
            )
            for name in names
        ]
        command.__signature__ = signature(command).replace(parameters=parameters)
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate_command


class ProgressBar:
    """A progress callback whose bar appears after two seconds. Each run gets a new bar."""

    _bar: tqdm | None = None

    def __call__(self, summary: RunSummary) -> None:
        if self._bar is None:
            total = summary.expected_doc_count
            self._bar = tqdm(total=total, unit=" documents", delay=2, mininterval=1, leave=False)
        self._bar.update(summary.doc_count - self._bar.n)
        if summary.is_finished:
            self._bar.close()
            self._bar = None


def load_command_pipeline(
    pipeline: str, arguments: dict[str, Any], *outputs: Path | None
) -> Language:
    """Import `--code`, and load `pipeline` with the overrides of `--set`.

    Raise WeakError if writing one of `outputs` would replace a file that the pipeline reads.
    """
    overrides = {}
    for setting in arguments.get("settings") or ():
        key, separator, value = setting.partition("=")
        if not separator:
            raise WeakError(f"--set must be section.key=value; got {setting!r}.")
        try:
            overrides[key] = srsly.json_loads(value)
        except ValueError:
            overrides[key] = value
    import_code(arguments.get("code"))
    nlp = load_pipeline(pipeline, overrides=overrides)
    drop_bytecode()
    if any(outputs):
        config = nlp.config.interpolate()
        files = find_referenced_paths(
            [config[section] for section in ("nlp", "components", "initialize")]
        )
        inputs = [pipeline if Path(pipeline).is_file() else None, *files, *list_user_files()]
        for output in outputs:
            validate_output_path(output, *inputs)
    return nlp


def make_run_options(arguments: dict[str, Any]) -> RunOptions:
    """Build the options of a run from a command's shared options."""
    return RunOptions(
        ReaderOptions(**{key: arguments[key] for key in READER_OPTIONS if key in arguments}),
        Workers(arguments.get("n_process", 1), arguments.get("scheduler") or None),
        code=arguments.get("code"),
        skip_errors=arguments.get("skip_errors", False),
        progress=ProgressBar(),
    )


def make_session(pipeline: str, arguments: dict[str, Any], *outputs: Path | None) -> Session:
    """Load `pipeline` and start a session. `arguments` must include `SESSION_OPTIONS`."""
    nlp = load_command_pipeline(pipeline, arguments, arguments["cache"], *outputs)
    aggregator = get_final_aggregator(nlp, arguments["name"])
    return Session(nlp, aggregator, make_run_options(arguments), arguments["cache"])


def make_blank_pipeline(corpus: Path, lang: str | None) -> Language:
    """Return a blank pipeline to read `corpus` with: in `lang`, its stored language, or English."""
    directory = ShardDirectory(corpus)
    lang = lang or (directory.read_manifest()["lang"] if directory.exists() else "en")
    try:
        return spacy.blank(lang)
    except ImportError as error:
        raise WeakError(f"spaCy can't load the language {lang!r}: {error}") from None
