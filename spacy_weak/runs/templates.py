"""The files of a new project: a task's sample, or its workflow with the user's labels and data.

A task has a sample project in `templates/TASK`, and a labeller without sources in
`templates/labellers/TASK.cfg`.
"""

import json
import re
import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template

from spacy.language import Language

from ..corpus.annotation import NO_LABELS, normalize_label
from ..corpus.readers import ReaderOptions, get_file_format, read_docs, read_gold_docs
from ..corpus.writers import write_docs
from ..errors import WeakError, validate_choice
from ..ml.spacy_models import load_pipeline
from ..tokens.gold_index import GoldIndex
from ..tokens.labels import LabelScheme, validate_gold_labels, validate_new_label
from ..training.export import make_gold_docs
from ..util.atomic import write_atomically
from ..util.files import OPTIONS_SUFFIX
from .session import get_final_aggregator

type ProjectFiles = dict[Path, Path | str]  # by relative path: a path to copy, or the content

MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "templates"
_PROJECT_PATHS = ("project.yml", "configs", "assets", "scripts")
_LABELLER_PATH = Path("configs/labeller.cfg")
_GOLD_PATHS = {"gold": "assets/gold.jsonl", "dev": "assets/dev.jsonl"}
_CODE = '"""This project\'s own labelling functions. Register each with `spacy.registry.misc`."""\n'
_MAX_VALIDATED_TEXTS = 10_000
# The top-level key `assets`, with the comment above it.
_ASSETS_SECTION = re.compile(r"^(#.*\n)*assets:\n( .*\n)*\n", re.MULTILINE)


def list_sample_files(task: str) -> ProjectFiles:
    """Return the files of the sample project of `task`."""
    tasks = sorted(file.stem for file in (_TEMPLATE_DIRECTORY / "labellers").glob("*.cfg"))
    validate_choice("--task", task, tasks)
    root = _TEMPLATE_DIRECTORY / task
    if task == "tagger" and not root.is_dir():  # in a clone, it is the repository's root
        root = _TEMPLATE_DIRECTORY.parents[1]
    return {
        file.relative_to(root): file
        for name in _PROJECT_PATHS
        for file in [root / name, *sorted((root / name).rglob("*"))]
        if file.is_file() and not {"__pycache__", "public"} & set(file.relative_to(root).parts)
    }


def parse_labels(text: str) -> list[str]:
    """Split and validate the value of `--labels`."""
    labels = [normalize_label(label) for label in text.split(",")]
    if "" in labels:
        raise WeakError(f"--labels has an empty label: {text!r}. Write it as A,B.")
    for index, label in enumerate(labels):
        validate_new_label(label, labels[:index])
    LabelScheme(labels)  # raises for too many labels
    return labels


def make_empty_project(
    task: str,
    labels: Sequence[str],
    lang: str,
    texts: Path,
    gold_paths: Mapping[str, Path | None],
    options: ReaderOptions,
) -> ProjectFiles:
    """Validate the user's data, and return the files of a project without sources.

    gold_paths: the files to import, by variable ("gold" and "dev").
    """
    sample = list_sample_files(task)
    template = (_TEMPLATE_DIRECTORY / "labellers" / f"{task}.cfg").read_text("utf-8")
    labeller = Template(template).substitute(
        lang=_to_json(lang), labels=_to_json(labels), first_label=_to_json(labels[0])
    )
    texts_path = Path("assets", "texts" + _get_suffix(texts))
    files: ProjectFiles = {_LABELLER_PATH: labeller, Path("scripts/functions.py"): _CODE}
    with tempfile.TemporaryDirectory() as directory:
        (config_path := Path(directory, _LABELLER_PATH.name)).write_text(labeller, "utf-8")
        nlp = load_pipeline(str(config_path))
        if len(get_final_aggregator(nlp).estimator.exclusive_classes) == 1:
            raise WeakError(
                f"--labels has one class, so every text would get it. Add one for the other "
                f"texts, as in {labels[0]},OTHER."
            )
        files |= _import_texts(texts, texts_path, nlp, options)
        for variable, name in _GOLD_PATHS.items():
            (output_path := Path(directory, f"{variable}.jsonl")).touch()
            if source := gold_paths.get(variable):
                _convert_gold(source, output_path, nlp, options, allow_unknown=variable == "dev")
            files[Path(name)] = output_path.read_text("utf-8")

    workflow = Path(sample[Path("project.yml")]).read_text("utf-8")
    configs = {Path(name) for name in re.findall(r"configs/\w+\.cfg", workflow)}
    files |= {path: sample[path] for path in sorted(configs - {_LABELLER_PATH})}
    variables = {
        **_GOLD_PATHS,
        "labelled": _GOLD_PATHS["gold"],
        "texts": texts_path.as_posix(),
        "lang": lang,
        "base": "blank:${vars.lang}",
        **({} if lang == "en" else {"encoder": MULTILINGUAL_ENCODER}),
    }
    return files | {Path("project.yml"): _set_variables(workflow, variables)}


def write_project(directory: Path, files: ProjectFiles) -> None:
    """Write `files`, or nothing if one exists already. A file may be its own source."""
    files = {
        directory / path: source
        for path, source in files.items()
        if isinstance(source, str) or source.resolve() != (directory / path).resolve()
    }
    for path, source in files.items():
        if path.exists():
            raise WeakError(f"{path} exists already. Nothing was written.")
        if isinstance(source, Path) and path.resolve().is_relative_to(source.resolve()):
            raise WeakError(f"{source} contains the project directory, so it can't be copied.")
    for path, source in files.items():
        with write_atomically(path) as target:
            if isinstance(source, str):
                target.write_text(source, "utf-8")
            elif source.is_dir():
                shutil.copytree(source, target)
            else:
                shutil.copyfile(source, target)


def _import_texts(source: Path, path: Path, nlp: Language, options: ReaderOptions) -> ProjectFiles:
    """Validate the first texts. Return the copy at `path`, and a file of its reader options."""
    options = replace(options, label_key=NO_LABELS if options.label_key == NO_LABELS else None)
    docs = read_docs(source, nlp, **vars(replace(options, limit=_MAX_VALIDATED_TEXTS)))
    if not sum(map(len, docs)):
        raise WeakError(f"--texts: {source} has no text.")
    files: ProjectFiles = {path: source}
    defaults, actual = vars(ReaderOptions()), vars(options.apply_options_file(source))
    if changed := {name: value for name, value in actual.items() if value != defaults[name]}:
        files[Path(f"{path}{OPTIONS_SUFFIX}")] = _to_json(changed) + "\n"
    return files


def _convert_gold(
    source: Path, output_path: Path, nlp: Language, options: ReaderOptions, allow_unknown: bool
) -> None:
    """Validate gold against the labeller `nlp`, and write it to `output_path`.

    allow_unknown: whether the gold may have labels that the labeller lacks.
    """
    aggregator = get_final_aggregator(nlp)
    task, exclusive_classes = aggregator.task, aggregator.estimator.exclusive_classes
    docs = list(read_gold_docs(source, nlp, options))
    try:
        texts = GoldIndex(docs, exclusive_classes).values()
        if docs and not any(task.has_gold(text.gold) for text in texts):
            raise WeakError(f"no document has {task.kind}. Check --task and --label-key.")
        gold_labels = (label for text in texts for label in task.get_gold_labels(text.gold))
        validate_gold_labels(gold_labels, aggregator.labels, allow_unknown)
    except WeakError as error:
        raise WeakError(f"{source}: {error}") from None
    if exclusive_classes and any(len(text.gold.get_positive_classes()) > 1 for text in texts):
        warnings.warn(
            f"{source} has texts with several classes. To predict several, add multilabel = true "
            f"under [components.{aggregator.name}] in {_LABELLER_PATH.as_posix()}.",
            stacklevel=2,
        )
    write_docs(make_gold_docs(texts, exclusive_classes), output_path)


def _get_suffix(path: Path) -> str:
    """Return the suffixes that determine how `path` is read, such as ".csv.gz"."""
    if path.is_dir():
        return ""
    name = path.name.lower()
    suffix = ".conll" if get_file_format(path) == "conll" else Path(name.removesuffix(".gz")).suffix
    return re.sub(r"[^.\w]", "", suffix) + (".gz" if name.endswith(".gz") else "")


def _set_variables(workflow: str, variables: Mapping[str, str]) -> str:
    """Set those of `variables` that a project.yml has, and remove its downloadable assets."""
    return re.sub(
        rf"^  ({'|'.join(variables)}): .*",
        lambda match: f"  {match[1]}: {_to_json(variables[match[1]])}",
        _ASSETS_SECTION.sub("", workflow),
        flags=re.MULTILINE,
    )


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
