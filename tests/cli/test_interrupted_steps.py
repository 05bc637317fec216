"""A killed step or a full disk leaves the last good model and pipeline."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

from spacy_weak.util import atomic as atomic_module
from spacy_weak.util.atomic import write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and fork")

# Runs `spacy weak` in a forked child for each input line, and prints the child's exit code. The
# child kills itself at its Nth file system operation under training/, or has a file size limit.
FAULT_INJECTOR = """
import gc, os, resource, shlex, signal, sys
import spacy
from spacy.cli import app
import spacy_weak.cli.app
spacy.blank("en")
gc.disable()

def count_operation(event, arguments):
    global remaining
    if event in ("open", "os.rename", "os.mkdir", "shutil.rmtree"):
        if "training/." in str(arguments[0]):
            remaining -= 1
            if remaining == 0:
                os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    fault, value, *arguments = shlex.split(line)
    if (pid := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if fault == "kill":
            remaining = int(value)
            sys.addaudithook(count_operation)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(value), int(value)))
        app(["weak", *arguments])
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""
TRAIN = (
    "train configs/classifier.cfg --output training --paths.train corpus/aggregated "
    "--paths.encoder '' --training.max_steps 2 --corpora.train.max_words 500"
)
COMBINE = "combine training/labeller training/model-best corpus/aggregated training/pipeline"


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def list_hidden_paths(directory):
    return sorted(Path(directory).glob(".*"))


def write_directory(target, content):
    with write_atomically(target) as directory:
        directory.mkdir()
        (directory / "data").write_text(content)


@posix_only
@pytest.mark.slow
def test_train_and_combine_killed_or_out_of_space_keep_earlier_results(weak):
    weak("init . --task classifier")
    labeller = "configs/labeller.cfg assets/texts.jsonl"
    weak(f"aggregate {labeller} corpus/aggregated --save training/labeller --limit 30")
    weak(TRAIN)
    weak(COMBINE)
    outputs = ["training/model-best", "training/model-last", "training/pipeline"]
    expected = list(map(read_files, outputs))
    command = [sys.executable, "-c", FAULT_INJECTOR]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as injector:
        for fault, step, expected_exit_code in [
            ("limit 20000", f"{TRAIN} --system.seed 1", 1),
            ("limit 20000", COMBINE, 1),
            *((f"kill {n}", f"{TRAIN} --system.seed 1", -signal.SIGKILL) for n in (3, 20, 70)),
            *((f"kill {n}", COMBINE, -signal.SIGKILL) for n in (2, 30)),
        ]:
            injector.stdin.write(f"{fault} {step}\n")
            assert int(injector.stdout.readline()) == expected_exit_code, (fault, step)
            assert list(map(read_files, outputs)) == expected, (fault, step)
    assert all(spacy.load(output)("Where is my parcel?").cats for output in outputs)
    assert list_hidden_paths("training")
    weak(f"{TRAIN} --system.seed 1")
    weak(COMBINE)
    assert not list_hidden_paths("training")
    assert read_files(outputs[0]) != expected[0]


def test_train_unknown_option_names_it(weak):
    assert "no option --seed" in weak(f"{TRAIN} --seed 1", fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="has no atomic exchange")
def test_atomic_existing_directory_is_never_renamed_away(tmp_path, monkeypatch):
    write_directory(tmp_path / "model", "old")
    monkeypatch.delattr(os, "replace")
    write_directory(tmp_path / "model", "new")
    assert read_files(tmp_path) == {tmp_path / "model/data": b"new"}


def test_atomic_without_exchange_restores_target_if_second_rename_fails(tmp_path, monkeypatch):
    def replace(source, target):
        if Path(source).name == "model" and Path(source).parent != tmp_path:
            raise OSError(errno.ENOSPC, "No space left on device")
        os.rename(source, target)

    write_directory(tmp_path / "model", "old")
    monkeypatch.setattr(atomic_module, "_exchange_paths", lambda *paths: False)
    write_directory(tmp_path / "model", "good")
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(OSError, match="No space"):
        write_directory(tmp_path / "model", "new")
    assert read_files(tmp_path) == {tmp_path / "model/data": b"good"}


def test_atomic_after_kill_between_renames_restores_target(tmp_path):
    for name in ("model", "model.old"):
        (tmp_path / ".model.ab_12xyz" / name).mkdir(parents=True)
        (tmp_path / ".model.ab_12xyz" / name / "data").write_text(name)
    with pytest.raises(RuntimeError), write_atomically(tmp_path / "model"):
        raise RuntimeError
    assert read_files(tmp_path) == {tmp_path / "model/data": b"model.old"}
    assert not list_hidden_paths(tmp_path)


def test_atomic_keeps_locked_and_unrelated_directories(tmp_path):
    target = tmp_path / "model[1]"
    write_directory(tmp_path / ".model[1].backup_1", "backup")
    (tmp_path / ".model[1].stale123").mkdir()
    with write_atomically(target) as directory:
        directory.mkdir()
        (directory / "data").write_text("outer")
        write_directory(target, "inner")
    assert (target / "data").read_text() == "outer"
    assert list_hidden_paths(tmp_path) == [tmp_path / ".model[1].backup_1"]
