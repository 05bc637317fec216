"""Training from the page: one real run in Chromium, and scripted workflows for the rest."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import spacy
import srsly
from playwright.sync_api import expect
from served import FILES, TEXTS, read_records, write_project

from spacy_weak.errors import WeakError
from spacy_weak.tokens.doc_utils import hash_text
from spacy_weak.training.loop import format_progress
from spacy_weak.workbench.server import step_supervisor
from spacy_weak.workbench.server.processes import start_background_process
from spacy_weak.workbench.server.training_history import (
    HISTORY_PATH,
    append_run,
    estimate_dev_size,
    read_history,
)

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

SCRIPTED_PROJECT = (
    FILES["project.yml"].replace("gold.jsonl}", "gold.jsonl, seed: 0}")
    + """
  - name: fit
    help: Fit the model
    script: ['python -I step.py "${vars.gold}" "${vars.dev}" ${vars.seed}']
  - name: combine
    script: [python -m spacy weak combine labeller model corpus/aggregated pipeline]
workflows: {all: [fit]}
directories: [training]
"""
)
# Starts a child and an atomic write. When the file `resume` exists, prints its gold and fails.
STEP_SCRIPT = f"""
import json, os, subprocess, sys, time
from pathlib import Path

child = subprocess.Popen([sys.executable, "-I", "-c", "import time; time.sleep(120)"])
Path("training/.model-best.abcd1234/model-best").mkdir(parents=True)
Path("pids.tmp").write_text(json.dumps([os.getpid(), child.pid]))
Path("pids.tmp").rename("pids.json")
print({format_progress(0.25, 100)!r}, flush=True)
while not Path("resume").exists():
    time.sleep(0.02)
child.kill()
gold, dev, seed = sys.argv[1:]
sys.exit(f"<b>gold={{gold!r}} dev={{len(Path(dev).read_text().splitlines())}} seed={{seed}}")
"""
# Runs the `python -m spacy ...` commands that are concatenated in its arguments.
COMMANDS_SCRIPT = """
import shlex, sys
from spacy.cli import app
import spacy_weak.cli.app

for command in shlex.join(sys.argv[1:]).split("python -m spacy ")[1:]:
    if exit_code := app(shlex.split(command), standalone_mode=False):
        sys.exit(exit_code)
"""
STORED_RUN = {
    "start_time": "2027-01-01T12:00:00+00:00",
    "step_seconds": {"fit": 1.0},
    "labels": ["DATE", "LOC", "PER"],
    "train_count": 7,
    "dev_count": 100,
    "dev_hash": "earlier",
    "metric": "F1",
    "scores": {"pipeline": {"score": 0.5, "interval": [0.4, 0.6]}},
    "margin": 0.08,
    "best_stage": "pipeline",
}


@pytest.fixture
def scripted_project(tmp_path):
    write_project(tmp_path, **{"project.yml": SCRIPTED_PROJECT, "step.py": STEP_SCRIPT})


def merge_workflow_steps():
    """Run the workflow's commands after the first in one process, which imports spaCy once."""
    config = srsly.read_yaml("project.yml")
    first_name, *later_names = config["workflows"]["all"]
    scripts = {command["name"]: command["script"] for command in config["commands"]}
    arguments = " ".join(line for name in later_names for line in scripts[name])
    config["commands"].append({"name": "merged", "script": [f"python commands.py {arguments}"]})
    config["workflows"]["all"] = [first_name, "merged"]
    srsly.write_yaml("project.yml", config)
    Path("commands.py").write_text(COMMANDS_SCRIPT)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "Timed out"
        time.sleep(0.05)
    return value


def wait_for_step_processes():
    wait_until(Path("pids.json").exists)
    return list(map(psutil.Process, json.loads(Path("pids.json").read_text())))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_train_view_real_run_shows_scores_and_disagreements(weak, serve, page, monkeypatch):
    # At low priority, the steps would wait for the other test workers.
    monkeypatch.setattr("spacy_weak.workbench.server.processes._NICENESS_INCREMENT", 0)
    weak("init . --task classifier")
    merge_workflow_steps()
    append_run(STORED_RUN)
    served = serve(encoder="", max_steps="2")
    page.goto(f"{served.url}#train")
    page.press("main button:text-is('Train')", "Enter")
    expect(page.locator(".steps [aria-current]")).to_be_visible()
    page.click("[data-tab=label]")
    expect(page.locator(".gold-card .choice").first).to_be_visible()
    page.keyboard.press("1")
    wait_until(lambda: read_records("assets/gold.jsonl"))
    expect(page.locator("#training-link")).not_to_contain_text("step", timeout=600_000)
    assert served.call_api("get_training_status")["progress"]["error"] is None

    page.click("#training-link")
    (stages,) = json.loads(Path("metrics/model.json").read_text())["stages"].values()
    names = "label model", "trained model", "pipeline"
    scores = [f"{100 * stages[name]['cats_accuracy']:.1f}" for name in names]
    latest, earlier = page.locator("#runs tbody tr").first, page.locator("#runs .other-dev")
    expect(latest.locator("td")).to_contain_text([*scores, "0", "24"])
    expect(earlier.locator("th")).to_have_text("1 *")
    expect(page.locator("main")).to_contain_text("between the stages on 24 dev texts")
    assert [run["train_count"] for run in read_history()] == [7, 0]

    page.click("[data-tab=more]")
    page.click("text=Compare with the trained model")
    page.click("text=Read the disagreements (86 documents compared)", timeout=120_000)
    expect(page.locator(".reference", has_text="≠ trained").first).to_be_visible()


def test_train_view_cancel_kills_tree_and_failure_shows_log(scripted_project, serve, page):
    served = serve(seed="7")
    page.goto(f"{served.url}#train")
    page.dblclick("main button:text-is('Train')")
    expect(page.locator("main")).to_contain_text("25% done. About 5 minutes left")
    processes = wait_for_step_processes()
    assert processes[1].nice() != psutil.Process().nice()
    with pytest.raises(ValueError, match="already running"):
        served.call_api("start_training")
    page.press("text=Cancel", "Enter")
    expect(page.locator("main")).to_contain_text("Training cancelled")
    assert not any(map(is_alive, processes))
    assert [x.name for x in Path("training").iterdir() if x.suffix != ".lock"] == []

    Path("pids.json").unlink()
    page.keyboard.press("Enter")
    wait_for_step_processes()
    for path, text in (("gold.jsonl", TEXTS[0]), ("dev.jsonl", TEXTS[1])):
        with open(path, "a") as file:
            print(json.dumps({"text": text, "spans": []}), file=file)
    Path("resume").touch()
    expect(page.locator("main [role=alert]")).to_have_text(
        "The step 'fit' failed.<b>gold='' dev=1 seed=7"
    )
    assert read_history() == []


@pytest.mark.slow
def test_workflow_run_excludes_reloads_and_servers_and_ends_with_server(scripted_project, serve):
    served, other = serve(), serve()
    served.call_api("start_training")
    processes = wait_for_step_processes()
    with pytest.raises(ValueError, match="Another server"):
        other.call_api("start_training")
    with pytest.raises(ValueError, match="during training"):
        served.call_api("add_label", label="ORG")
    served.call_api("reload_project")
    wait_until(lambda: "Waiting for a step" in (served.call_api("get_status")["activity"] or ""))
    served.stop()
    assert not any(map(is_alive, processes))


@pytest.mark.slow
def test_step_supervisor_end_of_stdin_kills_descendants(scripted_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = step_supervisor.__file__, sys.executable, "-I", "step.py"
    with start_background_process(*command, stderr=subprocess.STDOUT) as supervisor:
        processes = wait_for_step_processes()
        supervisor.stdin.close()  # as when the server is killed
        assert supervisor.wait() == 1
    assert not any(map(is_alive, processes))


def test_label_view_guesses_come_from_best_stage_except_for_dev(scripted_project, serve, page):
    model = spacy.blank("en")
    model.add_pipe("entity_ruler").add_patterns([{"label": "DATE", "pattern": "happened"}])
    model.to_disk("pipeline")
    append_run(STORED_RUN)
    served, key = serve(), hash_text(TEXTS[3])
    wait_until(lambda: served.call_api("get_guesses", keys=[key]))
    page.goto(f"{served.url}#label?purpose=measure&doc={key}")
    expect(page.locator(".gold-card")).to_contain_text("happened")
    expect(page.locator(".entity")).to_have_count(0)
    page.goto("about:blank")
    page.goto(f"{served.url}#label?doc={key}")
    expect(page.locator(".entity.proposed")).to_contain_text("happened")
    page.click(".gold-card >> text=Accept")
    (record,) = wait_until(lambda: read_records("gold.jsonl"))
    assert [(span["text"], span["label"]) for span in record["spans"]] == [("happened", "DATE")]

    for changes in ({"best_stage": "label model"}, {"labels": ["LOC"]}):
        HISTORY_PATH.write_text(json.dumps({"version": 1, "runs": [STORED_RUN | changes]}))
        wait_until(lambda: served.call_api("get_training_status")["guesses"] is None)
        assert served.call_api("get_guesses", keys=[key]) == {}


def test_estimate_dev_size_scales_measured_or_assumed_margin():
    measured = estimate_dev_size([STORED_RUN], 400)
    assert measured["margin"] == pytest.approx(0.04)
    assert dict(measured["required_counts"])[0.05] == pytest.approx(256, abs=1)
    untrained = STORED_RUN | {"scores": {"pipeline": {"score": 0.04, "interval": None}}}
    assumed = estimate_dev_size([untrained], 0)
    assert (assumed["margin"], dict(assumed["required_counts"])[0.05]) == (None, 308)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "not a history"),
        ({"version": 2}, "Upgrade"),
        ({"version": 1, "runs": [STORED_RUN | {"dev_count": "x"}]}, "runs.0.dev_count"),
    ],
)
def test_append_run_invalid_history_is_kept(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    HISTORY_PATH.parent.mkdir()
    HISTORY_PATH.write_text(json.dumps(data))
    with pytest.raises(WeakError, match=message):
        append_run(STORED_RUN)
    assert json.loads(HISTORY_PATH.read_text()) == data
