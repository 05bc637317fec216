"""One run of the project's workflow, step by step in child processes."""

import re
import shutil
import subprocess
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic
from typing import Any, Literal

from filelock import FileLock, Timeout

from ...analysis.model_selection import PIPELINE
from ...errors import WeakError
from ...runs.project import GOLD_VARIABLES, PROJECT_FILE, Split
from ...tokens.gold_index import GoldIndex
from ...util.atomic import remove_stale_scratch_directories
from ...util.cache import hash_values
from ...util.files import OPTIONS_SUFFIX, read_json
from ...util.fingerprints import fingerprint_path
from ..responses import RunProgress, TrainingRun
from .processes import start_background_process
from .training_history import append_run, get_stage_scores, read_history
from .watcher import ProjectState, ProjectWatcher

_WORKFLOW_NAME = "all"
_LOCK_PATH = Path("training/.workflow.lock")
_GOLD_COPY_DIRECTORY = Path("training/.gold")  # constant, since gold caches are keyed by path
_SUPERVISOR_PATH = Path(__file__).with_name("step_supervisor.py")
_LOG_LINE_COUNT = 30
_LOCK_POLL_SECONDS = 0.1
# These commands use neither the parsed corpus nor the cache of votes, which the server also writes.
_CACHE_FREE_COMMAND = re.compile(r"spacy weak (download|train|combine|evaluate) ")
# A line from `format_progress`.
_PROGRESS_LINE = re.compile(r"(\d+)% done in .*, about (?:(\d+) days?, )?(\d+):(\d+):(\d+) left")


class _CancelledError(Exception):
    """Ends a run after `WorkflowRun.cancel`."""


class WorkflowRun:
    """Runs the workflow in a thread, on a copy of the gold, and appends its scores to the history.

    The constructor starts the run, or raises WeakError.
    """

    def __init__(self, watcher: ProjectWatcher) -> None:
        self._watcher, self._state = watcher, watcher.require_state()
        self._steps = _list_steps(self._state)
        history = read_history()
        self._expected_seconds = history[-1]["step_seconds"] if history else {}
        self._step_seconds: dict[str, float] = {}
        self._step_index, self._step_start_time = 0, monotonic()
        self._reported: tuple[float, float] | None = None  # the step's fraction, and its end time
        self._log: deque[str] = deque(maxlen=_LOG_LINE_COUNT)
        self._error: str | None = None
        self.result: Literal["running", "finished", "failed", "cancelled"] = "running"
        self._is_cancelled, self._process_lock = False, threading.Lock()
        self._process: subprocess.Popen[str] | None = None
        _LOCK_PATH.parent.mkdir(exist_ok=True)
        self._file_lock = FileLock(_LOCK_PATH, thread_local=False)
        try:
            self._file_lock.acquire(blocking=False)
        except Timeout:
            raise WeakError("Another server is already training this project.") from None
        watcher.is_training = True
        self._thread = threading.Thread(target=self._run_workflow, daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Kill the current step's processes, and wait until the run has cleaned up."""
        with self._process_lock:
            self._is_cancelled = True
            if self._process and self._process.stdin:
                self._process.stdin.close()
        self._thread.join()

    def get_progress(self) -> RunProgress:
        names, index, now = [step["name"] for step in self._steps], self._step_index, monotonic()
        expected_end_time = self._step_start_time + self._expected_seconds.get(names[index], 0)
        fraction, end_time = self._reported or (None, expected_end_time)
        later_seconds = [self._expected_seconds.get(name) for name in names[index + 1 :]]
        return RunProgress(
            result=self.result,
            steps=names,
            step_index=index,
            description=self._steps[index].get("help", ""),
            fraction=fraction,
            seconds_left=round(end_time - now) if end_time > now else None,
            later_seconds=None if None in later_seconds else sum(filter(None, later_seconds)),
            log=list(self._log.copy()),
            error=self._error,
        )

    def _run_workflow(self) -> None:
        result: Literal["finished", "failed", "cancelled"] = "failed"
        try:
            self._run_and_record()
            result = "finished"
        except _CancelledError:
            result = "cancelled"
        except (WeakError, OSError) as error:
            self._error = str(error)
        except Exception as error:
            traceback.print_exc()
            self._error = repr(error)
        finally:
            shutil.rmtree(_GOLD_COPY_DIRECTORY, ignore_errors=True)
            for directory in self._state.project.config.get("directories", ()):
                remove_stale_scratch_directories(Path(directory))
            self._file_lock.release()
            self._watcher.is_training = False
            self.result = result

    def _run_and_record(self) -> None:
        project, aggregator = self._state.project, self._state.aggregator
        start_time = datetime.now(UTC)
        gold, gold_overrides = _copy_gold(self._state)
        metrics_path = project.commands.get("evaluate", {}).get("output")
        old_fingerprint = metrics_path and fingerprint_path(Path(metrics_path))
        for index, step in enumerate(self._steps):
            self._step_index, self._reported, self._step_start_time = index, None, monotonic()
            self._log.clear()
            with self._lock_caches(step):
                self._run_step(step["name"], project.overrides | gold_overrides)
            self._step_seconds[step["name"]] = round(monotonic() - self._step_start_time, 1)
        metrics = {}
        if metrics_path and fingerprint_path(Path(metrics_path)) != old_fingerprint:
            metrics = read_json(Path(metrics_path))
        output = aggregator.get_output()
        scores = get_stage_scores(metrics, output.key)
        dev = gold["dev"].as_dev_split(gold["train"].keys())
        append_run(
            TrainingRun(
                start_time=start_time.isoformat(timespec="seconds"),
                step_seconds=self._step_seconds,
                labels=sorted(aggregator.labels),
                train_count=len(gold["train"]),
                dev_count=metrics.get("text_count", len(dev)),
                dev_hash=hash_values([(key, vars(dev[key].gold)) for key in sorted(dev)]),
                metric="Accuracy" if output.is_exclusive else "F1",
                scores=scores,
                margin=metrics.get("margin"),
                best_stage=metrics.get("ship")
                or max(scores, key=lambda name: scores[name]["score"], default=PIPELINE),
            )
        )

    @contextmanager
    def _lock_caches(self, step: dict[str, Any]) -> Iterator[None]:
        if all(map(_CACHE_FREE_COMMAND.search, step["script"])):
            yield
            return
        while not self._watcher.cache_lock.acquire(timeout=_LOCK_POLL_SECONDS):
            if self._is_cancelled:
                raise _CancelledError
        try:
            yield
        finally:
            self._watcher.cache_lock.release()

    def _run_step(self, name: str, overrides: dict[str, str]) -> None:
        options = [part for key, value in overrides.items() for part in (f"--{key}", value)]
        command = [sys.executable, "-P", "-m", "weasel", "run", name, ".", *options]
        with self._process_lock:
            if self._is_cancelled:
                raise _CancelledError
            process = start_background_process(_SUPERVISOR_PATH, *command, stderr=subprocess.STDOUT)
            self._process = process
        with process:
            for line in process.stdout or ():
                self._read_log_line(line.rstrip(), name)
            process.wait()  # before stdin is closed, which would cancel the step
        if process.returncode:
            raise _CancelledError if self._is_cancelled else WeakError(f"The step {name!r} failed.")

    def _read_log_line(self, line: str, step_name: str) -> None:
        if match := _PROGRESS_LINE.search(line):
            percent, days, hours, minutes, seconds = (int(x or 0) for x in match.groups())
            seconds += 60 * (minutes + 60 * (hours + 24 * days))
            self._reported = percent / 100, monotonic() + seconds
        elif line and line != step_name and not line.startswith("Running command: "):  # weasel's
            self._reported = None  # a step can have several phases, such as fine-tuning
            self._log.append(line)


def _list_steps(state: ProjectState) -> list[dict[str, Any]]:
    """Return the workflow's commands. Raise WeakError if they cannot run on a copy of the gold."""
    config = state.project.config
    if not (names := config.get("workflows", {}).get(_WORKFLOW_NAME)):
        raise WeakError(f"{PROJECT_FILE} has no workflow {_WORKFLOW_NAME!r}.")
    variable, gold_path = GOLD_VARIABLES["train"], state.project.gold["train"]
    value = state.project.overrides.get(f"vars.{variable}", config["vars"].get(variable))
    if gold_path != (value or ""):
        raise WeakError(
            f"{PROJECT_FILE} must pass the train gold as ${{vars.{variable}}}; got {gold_path!r}."
        )
    commands = {command["name"]: command for command in config["commands"]}
    return [commands[name] for name in names]


def _copy_gold(state: ProjectState) -> tuple[dict[Split, GoldIndex], dict[str, str]]:
    """Copy both splits as of one moment. Return their gold, and overrides that name the copies."""
    paths = {split: state.project.get_gold_path(split) for split in GOLD_VARIABLES}
    while True:
        fingerprints = list(map(fingerprint_path, paths.values()))
        state.gold.reload_changed()
        gold, overrides = state.gold.indices, {}
        shutil.rmtree(_GOLD_COPY_DIRECTORY, ignore_errors=True)
        for split, path in paths.items():
            copy = _GOLD_COPY_DIRECTORY / split / path.name
            if gold[split]:
                _copy_corpus(path, copy)
            overrides[f"vars.{GOLD_VARIABLES[split]}"] = copy.as_posix() if gold[split] else ""
        if fingerprints == list(map(fingerprint_path, paths.values())):
            return gold, overrides


def _copy_corpus(path: Path, target: Path) -> None:
    """Copy a file or a directory, with its options file."""
    target.parent.mkdir(parents=True)
    if path.is_dir():
        shutil.copytree(path, target, ignore=shutil.ignore_patterns(".*"))
    else:
        shutil.copyfile(path, target)
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{path}{OPTIONS_SUFFIX}", f"{target}{OPTIONS_SUFFIX}")
