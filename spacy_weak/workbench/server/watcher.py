"""Keeps the project's state in sync with its files.

The page only saves its edits to those files, so they are loaded like any other change.
"""

import gc
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic, sleep

from spacy.util import load_config

from ...errors import WeakError
from ...pipeline.aggregator import Aggregator
from ...pipeline.sources.examples import ExampleSource
from ...pipeline.sources.source import Source
from ...runs.plan import make_plan
from ...runs.project import GOLD_VARIABLES, Project
from ...runs.session import Session, list_voting_components
from ...runs.user_code import drop_bytecode, import_code, list_user_files
from ...util.files import MissingRuleFileError
from ...util.fingerprints import find_referenced_paths, fingerprint_path, references_user_code
from ..editors.gold_files import GoldFiles, has_files
from ..editors.labeller_files import find_rule_files
from ..editors.rule_files import RuleFile, make_source
from .corpus import LiveCorpus, ReportProgress
from .end_model import EndModelPredictor
from .snapshot import Snapshot

_POLL_INTERVAL_SECONDS = 0.3
_DEBOUNCE_SECONDS, _DEBOUNCE_POLL_SECONDS = 1.0, 0.05
_STOP_TIMEOUT_SECONDS = 2
# Watched when the project fails to load, since its inputs are then unknown.
_DEFAULT_INPUTS = [Path(name) for name in ("project.yml", "configs", "assets", "scripts")]

type Fingerprints = dict[Path, str]
type OpenSession = Callable[[Project, ReportProgress], Session]


@dataclass(frozen=True)
class ProjectState:
    """A loaded project, with the snapshot for the current version of its files."""

    project: Project
    aggregator: Aggregator  # as loaded from the labeller
    rule_files: list[RuleFile]
    gold: GoldFiles
    end_model: EndModelPredictor
    snapshot: Snapshot
    version: int


class ProjectWatcher:
    """Polls the project's files in a thread, and replaces `state` when they change."""

    def __init__(self, read_project: Callable[[], Project], open_session: OpenSession) -> None:
        self._read_project, self._open_session = read_project, open_session
        self.state: ProjectState | None = None
        self._activity: str | None = "Starting"
        self.error: str | None = None
        self.missing_rule_file: Path | None = None  # the cause of `error`
        self.labeller_paths: list[Path] = []  # those that its config names, even if it fails
        self._applied: Fingerprints = {}  # the files that `state` reflects
        self._attempted: Fingerprints | None = None  # the files at the last refresh
        self._reload_paths: set[Path] = set()  # a change to one needs a full load
        self._code_paths: set[Path] = set()
        self._refresh_event, self._is_stopped = threading.Event(), False
        self._debounce_deadline = 0.0  # polling is suspended until this `monotonic` time
        self._refresh_lock = threading.Lock()  # held while `state` is being replaced
        self._edit_lock = threading.RLock()  # held by `lock_project`
        self.cache_lock = threading.Lock()  # held while the server or the workflow uses corpus/
        self.is_training = False
        self._thread = threading.Thread(target=self._poll_files, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True
        self._refresh_event.set()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    def request_refresh(self, force_reload: bool = False) -> None:
        """Poll the files now. With `force_reload`, load the project even if none has changed."""
        if force_reload:
            self._attempted, self._applied = None, {}
        self._debounce_deadline = 0.0
        self._refresh_event.set()

    def request_debounced_refresh(self) -> None:
        """Poll the files once `_DEBOUNCE_SECONDS` have passed without another call."""
        self._debounce_deadline = monotonic() + _DEBOUNCE_SECONDS
        self._refresh_event.set()

    def require_state(self) -> ProjectState:
        """Return the current state, or raise WeakError if the project has never loaded.

        Wait for a running `lock_project`, so that nothing is saved with labels that it replaces.
        """
        with self._edit_lock:
            if self.state is None:
                raise WeakError("The project is not loaded yet.")
            return self.state

    @contextmanager
    def lock_project(self) -> Iterator[ProjectState]:
        """Yield the state of the current files, and suspend polling and other requests."""
        if self.is_training:  # the run's later steps would read another config than its first
            raise WeakError("Labels and sources cannot change during training. Wait, or cancel it.")
        with self._refresh_lock, self._edit_lock:
            try:
                self._refresh_if_changed()
                yield self.require_state()
            finally:
                self._activity = None
                self._refresh_event.set()

    def try_reload(self) -> str | None:
        """Load the project inside `lock_project`. On failure, keep `state` and return the error."""
        previous_error, self._applied = self.error, {}
        self._refresh_state(_compute_fingerprints(self._attempted or ()))
        if error := self.error:
            self.error, self._attempted = previous_error, None  # the caller restores the files
        return error

    def get_activity(self) -> str | None:
        """Return a description of the current work, or None if idle."""
        return self._activity or ("Updating" if self._refresh_event.is_set() else None)

    def _poll_files(self) -> None:
        with suppress(SystemExit):  # from `_report_progress`, after `stop`
            while not self._is_stopped:
                if monotonic() < self._debounce_deadline:
                    sleep(_DEBOUNCE_POLL_SECONDS)
                    continue
                with self._refresh_lock:
                    self._activity = self.get_activity()
                    self._refresh_event.clear()
                    scan_seconds = self._refresh_if_changed()
                    self._activity = None
                # A large directory is polled less often.
                self._refresh_event.wait(max(_POLL_INTERVAL_SECONDS, 20 * scan_seconds))

    def _refresh_if_changed(self) -> float:
        """Return the seconds that it took to scan the files."""
        start_time = monotonic()
        fingerprints = _compute_fingerprints(self._attempted or ())
        scan_seconds = monotonic() - start_time
        if fingerprints != self._attempted:
            self._refresh_state(fingerprints)
        return scan_seconds

    def _refresh_state(self, fingerprints: Fingerprints) -> None:
        self._attempted, self.missing_rule_file = fingerprints, None
        try:
            self._report_progress("Reading the changes")
            if not self._update_incrementally(fingerprints):
                if self.cache_lock.locked():
                    self._report_progress("Waiting for a step of the workflow")
                with self.cache_lock:
                    self._load_project()
            self._applied, self.error = dict(self._attempted or {}), None
        except Exception as error:
            if not isinstance(error, WeakError | OSError):
                traceback.print_exc()
            self.error = str(error) if isinstance(error, WeakError | OSError) else repr(error)
            if isinstance(error, MissingRuleFileError):
                self.missing_rule_file = error.path
            print(f"Error: {self.error}", file=sys.stderr)
            self._attempted = _compute_fingerprints(_DEFAULT_INPUTS) | (self._attempted or {})

    def _report_progress(self, activity: str) -> None:
        if self._is_stopped:
            raise SystemExit  # cancels the refresh
        self._activity = activity

    def _update_incrementally(self, fingerprints: Fingerprints) -> bool:
        """Apply changed rules, functions and gold. Return False if a full load is needed."""
        changed = {
            path
            for path, fingerprint in self._applied.items()
            if fingerprints.get(path) != fingerprint
        }
        if (state := self.state) is None or not self._applied or changed & self._reload_paths:
            return False
        corpus, code_changed = state.snapshot.corpus, bool(changed & self._code_paths)
        names = [file.source for file in state.rule_files if file.path in changed]
        names += [
            name
            for name, fingerprint in corpus.plan.downstream.items()
            if code_changed and not fingerprint
        ]
        state.gold.reload_changed()
        known_keys = state.snapshot.texts.index_by_key.keys()
        has_new_texts = any(entries.keys() - known_keys for entries in state.gold.entries.values())
        if has_new_texts or not all(map(corpus.can_rerun, names)):
            return False
        self._attempted = {path: fingerprints[path] for path in self._applied}
        if code_changed:
            import_code(state.project.code)
        initial_settings = corpus.nlp.config.interpolate()["initialize"]["components"]
        sources = {
            name: make_source(corpus.nlp, name, initial_settings.get(name)) for name in set(names)
        }
        if code_changed:  # its imports may have changed
            drop_bytecode()
            self._code_paths |= set(list_user_files())
            self._attempted = _compute_fingerprints(self._code_paths) | self._attempted
        corpus = corpus.replace_sources(sources, self._report_progress)
        snapshot = Snapshot(
            corpus,
            state.snapshot.texts,
            state.aggregator,
            state.gold.indices,
            self._report_progress,
        )
        self.state = replace(state, snapshot=snapshot, version=state.version + 1)
        return True

    def _load_project(self) -> None:
        self._applied = {}  # no incremental update until this load succeeds
        project = self._read_project()
        is_config = project.labeller.lower().endswith(".cfg")  # a saved pipeline contains its rules
        self.labeller_paths = _list_config_paths(project.labeller) if is_config else []
        inputs = [*project.inputs, *self.labeller_paths]
        previous = self._attempted = (self._attempted or {}) | _compute_fingerprints(inputs)
        session = self._open_session(project, self._report_progress)
        nlp, config = session.nlp, session.nlp.config.interpolate()
        rule_files = find_rule_files(nlp) if is_config else []
        initial_settings = config["initialize"]["components"]
        others = {
            x: y
            for x, y in initial_settings.items()
            if all(x != file.source for file in rule_files)
        }
        # A source writes its own cache.
        blocks = [{**block, "cache": None} for block in config["components"].values()]
        config_paths = find_referenced_paths([config["nlp"], blocks, others])
        self._code_paths = {*list_user_files(), *filter(None, [project.code])}
        self._reload_paths = {*project.inputs, *config_paths}
        if is_config and _is_code_only_in_sources(session):
            self._reload_paths -= self._code_paths
        else:
            self._reload_paths |= self._code_paths
        paths = {split: project.get_gold_path(split) for split in GOLD_VARIABLES}
        rules = (file.path for file in rule_files)
        watched = _compute_fingerprints(
            [*self._reload_paths, *self._code_paths, *rules, *paths.values()]
        )
        self._attempted = {
            path: previous.get(path, fingerprint) for path, fingerprint in watched.items()
        }

        self._report_progress("Running the labelling functions")
        shard_directory = session.annotate_corpus(project.corpus)
        gold_docs = [
            doc
            for path in paths.values()
            if has_files(path)
            for doc in session.load_gold_docs(path)
        ]
        plan = make_plan(nlp, list_voting_components(nlp))
        corpus, texts = LiveCorpus.load(
            nlp, plan, shard_directory, gold_docs, self._report_progress
        )
        docs_by_key = {key: texts.docs[index] for key, index in texts.index_by_key.items()}
        gold = GoldFiles(
            paths,
            session.options.reader_options.to_gold_options(),
            nlp,
            docs_by_key,
            session.aggregator.estimator.exclusive_classes,
        )
        snapshot = Snapshot(corpus, texts, session.aggregator, gold.indices, self._report_progress)
        end_model, version = EndModelPredictor(texts, session.aggregator, project.code), 1
        if self.state:
            self.state.end_model.stop()
            version += self.state.version
        self.state = ProjectState(
            project, session.aggregator, rule_files, gold, end_model, snapshot, version
        )
        # Free the previous corpus, and exclude this one from later garbage collections.
        gc.unfreeze()
        gc.collect()
        gc.freeze()
        threading.Thread(target=_load_encoders, args=[corpus.sources.values()], daemon=True).start()


def _load_encoders(sources: Iterable[object]) -> None:
    """Load the encoder of each example source, which takes seconds, before a preview needs it."""
    for source in sources:
        if isinstance(source, ExampleSource):
            with suppress(WeakError):  # the source's first use reports the error
                source.embeddings.load_encoder()


def _is_code_only_in_sources(session: Session) -> bool:
    """Return True if recreating the sources is enough to apply an edit to the user's code."""
    nlp = session.nlp
    config = nlp.config.interpolate()
    others = [
        {"factory": block.get("factory")} if isinstance(nlp.get_pipe(name), Source) else block
        for name, block in config["components"].items()
        if name in nlp.pipe_names
    ]
    return not references_user_code([config["nlp"], others], str(nlp.lang))


def _list_config_paths(config: str) -> list[Path]:
    with suppress(Exception):  # loading the labeller reports the error
        return list(find_referenced_paths(load_config(config)))
    return []


def _compute_fingerprints(paths: Iterable[Path]) -> Fingerprints:
    fingerprints = {}
    for path in paths:
        fingerprints[path] = ""
        with suppress(OSError):  # an editor may be replacing it
            fingerprints[path] = fingerprint_path(path)
    return fingerprints
