"""The endpoints that edit the project's labels and sources."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated
from uuid import uuid4

from pydantic import Field

from ...errors import WeakError, validate_choice
from ...ml.labeller_config import BLANK_PREFIX
from ...runs.project import END_MODEL_PATH, GOLD_VARIABLES
from ...tokens.labels import VETO
from ..editors import source_edits
from ..editors.config_files import ConfigFile
from ..editors.file_edits import FileEdit, write_edits
from ..editors.gold_labels import GoldLabels, list_gold_labels
from ..editors.label_edits import LabelEditor, format_counts
from ..editors.rule_labels import count_rule_labels
from ..responses import LabelUsage, RuleType, SetupResult, SetupView, SourceSettings
from .watcher import ProjectState, ProjectWatcher

type Weight = Annotated[float, Field(ge=0, le=1_000, allow_inf_nan=False)]
type InstallModel = Callable[[str], None]  # takes the name of a spaCy pipeline

_MAX_HISTORY_LENGTH = 50
_NEWS_LANGUAGES = "ca da de el es fi fr hr it ja ko lt mk nb nl pl pt ro ru sl sv uk"
# spaCy's smallest pipeline with a parser, by language code.
_BASE_MODELS = {"en": "en_core_web_sm", "zh": "zh_core_web_sm"} | {
    lang: f"{lang}_core_news_sm" for lang in _NEWS_LANGUAGES.split()
}


@dataclass
class _Change:
    """The file edits of one request. `edits` excludes that of the labeller until it is saved."""

    state: ProjectState
    editor: LabelEditor
    edits: list[FileEdit] = field(default_factory=list)


@dataclass(frozen=True)
class _UndoStep:
    edits: Sequence[FileEdit]
    new_label: str | None  # the label that undoing removes
    use_counts: Counter[Path]  # of `new_label`, directly after the edit


class SetupApi:
    """Each edit is kept only if the project loads with it. It returns once the project has."""

    def __init__(self, watcher: ProjectWatcher, install_model: InstallModel) -> None:
        self._watcher, self._install_model = watcher, install_model
        self._history: dict[str, _UndoStep] = {}

    def get_setup(self) -> SetupView:
        state = self._watcher.require_state()
        corpus, weights = state.snapshot.corpus, state.aggregator.estimator.settings.weights
        entries = (entry for split in state.gold.entries.values() for entry in split.values())
        gold_counts = Counter(label for entry in entries for label in list_gold_labels(entry.gold))
        rule_counts: Counter[str] = Counter()
        for file in state.rule_files:
            rule_counts += count_rule_labels(file, corpus.sources[file.source].label_map)
        return SetupView(
            labels=[
                LabelUsage(label=x, gold_count=gold_counts[x], rule_count=rule_counts[x])
                for x in state.aggregator.labels
            ],
            sources=[
                SourceSettings(
                    name=x, factory=corpus.nlp.get_pipe_meta(x).factory, weight=weights.get(x, 1)
                )
                for x in corpus.sources
            ],
            error=_get_labeller_error(state),
            parse_error=_get_parse_error(state),
            base_model=_get_base_model(state),
        )

    def add_label(self, label: str) -> SetupResult:
        with self._start_change() as change:
            label = change.editor.validate_new_label(label)
            change.editor.add_label(label)
            message = f"Added the label {label}."
            if text_count := sum(map(len, change.state.gold.entries.values())):
                message += f" Check the {text_count:,} gold texts: they count as having no {label}."
            return SetupResult(undo_id=self._save_change(change, label), message=message)

    def rename_label(self, old: str, new: str) -> SetupResult:
        with self._start_change() as change:
            new = change.editor.validate_new_label(new, old)
            change.edits, mapped_sources = change.editor.rename_label(old, new)
            undo_id = self._save_change(change, new)
            paths = ", ".join(edit.path.as_posix() for edit in change.edits)
            sentences = [f"Renamed {old} to {new} in {paths}."]
            if mapped_sources:
                sentences.append(
                    f"The code or model of {', '.join(mapped_sources)} may still vote {old}, so "
                    f"`label_map` now maps that to {new}."
                )
            before = _count_votes(change.state, old) + _count_votes(change.state, new)
            after = _count_votes(self._watcher.require_state(), new)
            sentences += [
                f"{source} now has {after[source]:,} votes for or against {new} instead of "
                f"{count:,}: check its code and settings for {old}."
                for source, count in before.items()
                if after[source] < count
            ]
            if END_MODEL_PATH.exists():
                sentences.append(f"The trained model predicts {old} until you train again.")
            return SetupResult(undo_id=undo_id, message=" ".join(sentences))

    def remove_label(self, label: str) -> SetupResult:
        with self._start_change() as change:
            message = f"Removed the label {label}."
            if sources := change.editor.remove_label(label):
                message += f" `label_map` now drops it from the votes of {', '.join(sources)}."
            return SetupResult(undo_id=self._save_change(change), message=message)

    def add_source(
        self,
        name: str,
        rule_type: RuleType,
        label: str | None = None,
        case_sensitive: bool | None = None,
    ) -> SetupResult:
        """Add a source with an empty rule file. With `label`, all its rules have that label."""
        with self._start_change() as change:
            aggregator = change.state.aggregator
            if label is not None:
                validate_choice("The label", label, aggregator.estimator.scheme.vote_labels)
            if rule_type == "etf" and (error := _get_parse_error(change.state)):
                raise WeakError(error)
            settings = {} if case_sensitive is None else {"case_sensitive": case_sensitive}
            path, change.edits = source_edits.add_source(
                change.editor.config, aggregator, name, rule_type, label, settings
            )
            article = "the new" if change.edits else "the existing"
            message = f"Added the source {name}, with {article} file {path.as_posix()}."
            return SetupResult(undo_id=self._save_change(change), message=message)

    def remove_source(self, name: str) -> SetupResult:
        """Remove a source from the labeller, and keep its rule files."""
        with self._start_change() as change:
            validate_choice("The source", name, change.state.snapshot.corpus.sources)
            source_edits.remove_source(change.editor.config, change.state.aggregator, name)
            message = f"Removed the source {name}."
            if paths := [x.path.as_posix() for x in change.state.rule_files if x.source == name]:
                message += f" Its rules stay in {', '.join(paths)}."
            return SetupResult(undo_id=self._save_change(change), message=message)

    def set_weight(self, name: str, weight: Weight) -> SetupResult:
        with self._start_change() as change:
            state = change.state
            validate_choice("The source", name, state.snapshot.corpus.sources)
            source_edits.set_source_weight(change.editor.config, state.aggregator, name, weight)
            message = f"The weight of {name} is now {weight:g}."
            return SetupResult(undo_id=self._save_change(change), message=message)

    def add_base_model(self) -> SetupResult:
        """Install `SetupView.base_model` if it is missing, and set it as `paths.base`."""
        if (model := _get_base_model(self._watcher.require_state())) is None:
            raise WeakError("The page cannot set `base` for this project. Set it in an editor.")
        self._install_model(model)  # without the lock: a download must not block other requests
        with self._start_change() as change:
            config = change.editor.config
            if not config.has_value(("paths",)):
                config.add_section(("paths",), {}, before=("nlp",))
            config.set_value(("paths", "base"), model)
            message = f"Set `base` to {model} in {config.path.as_posix()}."
            return SetupResult(undo_id=self._save_change(change), message=message)

    def undo_setup(self, undo_id: str) -> None:
        """Restore the files of one edit, unless that would lose later work."""
        with self._start_change() as change:
            if (step := self._history.get(undo_id)) is None:
                raise WeakError("The server no longer has this edit. Reverse it under Set-up.")
            if step.new_label and (
                counts := change.editor.count_uses(step.new_label) - step.use_counts
            ):
                raise WeakError(f"{step.new_label} has been used since: {format_counts(counts)}.")
            inverses = [edit.invert() for edit in reversed(step.edits)]
            # A new rule file that has got rules in the meantime stays.
            self._apply_edits([x for x in inverses if x.after is not None or x.is_applicable()])
            del self._history[undo_id]

    @contextmanager
    def _start_change(self) -> Iterator[_Change]:
        with self._watcher.lock_project() as state:
            if error := _get_labeller_error(state):
                raise WeakError(error)
            yield _Change(state, _make_label_editor(state))

    def _save_change(self, change: _Change, new_label: str | None = None) -> str:
        """Write the files, and return the id for `undo_setup`."""
        change.edits.append(change.editor.config.to_edit())
        self._apply_edits(change.edits)
        editor = _make_label_editor(self._watcher.require_state())
        counts = editor.count_uses(new_label) if new_label else Counter()
        self._history[undo_id := uuid4().hex] = _UndoStep(change.edits, new_label, counts)
        if len(self._history) > _MAX_HISTORY_LENGTH:
            del self._history[next(iter(self._history))]
        return undo_id

    def _apply_edits(self, edits: Sequence[FileEdit]) -> None:
        previous_error = self._watcher.require_state().snapshot.workflow_error
        with write_edits(edits):
            error = self._watcher.try_reload()
            if not (error or previous_error):  # an edit need not fix an earlier workflow error
                error = self._watcher.require_state().snapshot.workflow_error
            if error:
                raise WeakError(f"The project does not load with this edit: {error}")


def _make_label_editor(state: ProjectState) -> LabelEditor:
    corpus, project = state.snapshot.corpus, state.project
    voted_labels: dict[str, set[str]] = {source: set() for source in corpus.sources}
    for source, label in corpus.votes.count_unknown_labels(()):
        voted_labels.get(source, set()).add(label)
    gold_paths = map(project.get_gold_path, GOLD_VARIABLES)
    gold = GoldLabels(gold_paths, corpus.nlp, state.gold.options)
    config = ConfigFile(Path(project.labeller))
    return LabelEditor(config, state.aggregator, state.rule_files, gold, voted_labels)


def _count_votes(state: ProjectState, label: str) -> Counter[str]:
    """Return each source's number of votes for or against `label`."""
    counts: Counter[str] = Counter()
    for (source, name), count in state.snapshot.corpus.votes.count_unknown_labels(()).items():
        counts[source] += count * (name.removeprefix(VETO) == label)
    return counts


def _get_labeller_error(state: ProjectState) -> str | None:
    """Return why the page cannot edit the labeller, or None if it can."""
    if (labeller := state.project.labeller).lower().endswith(".cfg"):
        return None
    return f"The labeller {labeller} is a saved pipeline. The page edits only a .cfg file."


def _get_base_model(state: ProjectState) -> str | None:
    """Return the pipeline for the project's language, or None if `paths.base` is not the way to
    add it: the project has a base model, or its labeller lists `[nlp] pipeline`."""
    nlp = state.snapshot.corpus.nlp
    base = nlp.config.interpolate()["paths"].get("base") or BLANK_PREFIX
    if _get_labeller_error(state) or not base.startswith(BLANK_PREFIX):
        return None
    if ConfigFile(Path(state.project.labeller)).has_value(("nlp", "pipeline")):
        return None
    return _BASE_MODELS.get(str(nlp.lang))


def _get_parse_error(state: ProjectState) -> str | None:
    """Return how to get the parse that ETF patterns need, or None if the corpus has one."""
    if any(doc.has_annotation("DEP") for doc in state.snapshot.texts.docs[:100] if len(doc)):
        return None
    cause = "ETF patterns need a dependency parse, and this project has no parser."
    if model := _get_base_model(state):
        return f"{cause} Set-up can download {model}, and set it as `base` under [paths]."
    step = (
        "Set `base` in project.yml"
        if "download" in state.project.commands
        else f"Set `base` under [paths] in {state.project.labeller}"
    )
    return (
        f'{cause} {step} to a spaCy pipeline for your language, such as "en_core_web_sm". '
        "The page then reloads."
    )
