"""The projects that `weak init` writes, run as a user runs them."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import spacy
import srsly
from spacy.cli.train import train

from spacy_weak.cli import init
from spacy_weak.pipeline import end_model
from spacy_weak.training import fallback

CODE_OPTION = "--code scripts/functions.py"
CNN_VARIABLES = {"encoder": "", "max_steps": 10}

pytestmark = pytest.mark.slow


def read_stage_scores(key):
    return json.loads(Path("metrics/model.json").read_text())["stages"][key]


def test_tagger_workflow_gives_scored_pipeline_and_report(weak, run_step, monkeypatch):
    for module in (fallback, end_model):
        monkeypatch.setattr(module, "has_extra", lambda: False)  # as without the extra
    weak("init .")
    assert "project run parse" in weak(
        "report configs/labeller.cfg corpus/parsed report.html", fails=True
    )
    last_lines = run_step("all", max_steps=20).strip().splitlines()[-2:]
    assert last_lines[0].startswith("Ship the")
    assert "spaCy's own small network" in last_lines[1]
    scores = {name: stage["ents_f"] for name, stage in read_stage_scores("ents").items()}
    assert list(scores) == ["plain vote", "label model", "trained model", "pipeline"]
    assert scores["pipeline"] > scores["label model"] - 0.005 > 0.8
    assert spacy.load("training/model-best").pipe_names == ["weak_tagger"]
    assert "Oslo" in [x.text for x in spacy.load("training/pipeline")("She moved to Oslo.").ents]
    assert Path("reports/report.html").stat().st_size > 10_000
    assert "Trained model drops" in run_step("evaluate", dev="")

    weak("aggregate configs/labeller.cfg corpus/parsed after --gold assets/labelled.jsonl")
    assert json.loads(weak("compare corpus/aggregated after --json"))["same"] > 250
    text = "'Dr. Ada Quill moved to Oslo.'"
    assert "'Oslo' as LOC: accepted" in weak(f"explain training/labeller {text}")
    (explanation,) = json.loads(weak(f"explain training/labeller {text} --span Quill --json"))
    assert explanation["text"] == "Ada Quill"


@pytest.mark.network
def test_classifier_workflow_with_default_encoder_labels_unvoted_text(weak, run_step):
    pytest.importorskip("transformers")
    weak("init . --task classifier")
    assert "own small network" not in run_step("all", max_steps=20)
    scores = {name: stage["cats_accuracy"] for name, stage in read_stage_scores("cats").items()}
    assert scores["pipeline"] >= scores["label model"]
    assert scores["trained model"] > 0.9
    unvoted = "My goods never turned up at my house."
    for directory in ("training/model-best", "training/pipeline"):
        doc = spacy.load(directory)(unvoted)
        assert max(doc.cats, key=doc.cats.get) == "DELIVERY"
    assert not doc.spans["weak_naive_bayes"]
    assert list(Path("training/model-best").rglob("*.safetensors"))
    for directory in ("training/model-best", "training/pipeline"):
        (requirement,) = spacy.util.load_meta(f"{directory}/meta.json")["requirements"]
        assert requirement.startswith("spacy_weak[transformers]>=")


def test_workflow_custom_texts_gold_and_code_reach_both_packages(weak, run_step):
    weak("init . --task classifier")
    texts = [row["text"] for row in srsly.read_jsonl("assets/texts.jsonl")]
    srsly.write_jsonl("my tickets.jsonl", [{"message body": text} for text in texts])
    srsly.write_jsonl("my gold.jsonl", [{"text": "Hello there", "label": "ACCOUNT"}])
    labeller = Path("configs/labeller.cfg")
    labeller.write_text(labeller.read_text().replace('"amounts", ', '"amounts", "whereabouts", '))
    variables = {"texts": "my tickets.jsonl", "text_key": "message body", "gold": "my gold.jsonl"}
    run_step("all", **variables, **CNN_VARIABLES)
    assert "whereabouts" in spacy.load("training/pipeline").pipe_names

    output = run_step("package")
    assert "Skipped training/optimized" in output
    assert "spacy_weak[" not in output  # spaCy's own network needs no extra
    assert list(Path("packages/en_weak_textcat-0.0.0/dist").glob("*.whl"))
    assert list(Path("packages/en_weak_textcat_pipeline-0.0.0").rglob("functions.py"))

    combine = "combine training/labeller training/model-best corpus/aggregated"
    assert "contains other files" in weak(f"{combine} configs {CODE_OPTION}", fails=True)
    invalid_model = "combine training/labeller training/labeller corpus/aggregated out"
    assert "one weak_tagger or weak_textcat" in weak(f"{invalid_model} {CODE_OPTION}", fails=True)


@pytest.mark.filterwarnings("error::UserWarning")
def test_combine_remote_source_is_disabled_without_keep_remote(weak, run_step, monkeypatch):
    weak("init . --task classifier")
    labeller = Path("configs/labeller.cfg")
    sources = 'sources = ["keywords", "phrases"]\nlabels = ['
    labeller.write_text(labeller.read_text().replace("labels = [", sources))
    for step in ("aggregate", "train"):
        run_step(step, **CNN_VARIABLES)
    phrases = spacy.load("training/labeller").get_pipe("phrases")
    monkeypatch.setattr(type(phrases), "remote", True, raising=False)
    combine = "combine training/labeller training/model-best corpus/aggregated"
    assert "leaves out phrases" in weak(f"{combine} local")
    assert not any("phrases" in doc.spans for doc in spacy.load("local").pipe(["I paid."] * 2))
    weak(f"{combine} whole --keep-remote")
    assert "phrases" in spacy.load("whole")("I paid twice.").spans


@pytest.mark.parametrize(("task", "score"), [("tagger", "ents_f"), ("classifier", "cats_score")])
def test_workflow_of_release_0_2_runs(weak, run_step, task, score):
    weak(f"init . --task {task}")
    shutil.copy(Path(__file__).with_name("release_0_2") / f"{task}.yml", "project.yml")
    Path("few.jsonl").write_text(
        "\n".join(Path("assets/texts.jsonl").read_text().splitlines()[:30])
    )
    run_step("all", texts="few.jsonl", max_steps=2)
    assert json.loads(Path("metrics/model.json").read_text())[score] is not None
    assert "weak" not in Path("training/model-best/config.cfg").read_text()


def test_suggest_accepted_documents_are_read_as_gold(weak):
    weak("init . --task classifier")
    arguments = f"{CODE_OPTION} configs/labeller.cfg assets/texts.jsonl"
    weak(f"suggest {arguments} check.jsonl --count 5")
    assert "may hold your labels" in weak(f"suggest {arguments} check.jsonl", fails=True)
    assert "None of the 5 gold documents" in weak(
        f"aggregate {arguments} out --gold check.jsonl", fails=True
    )
    Path("check.jsonl").write_text(Path("check.jsonl").read_text().replace('"ignore"', '"accept"'))
    weak(f"aggregate {arguments} out --gold check.jsonl")
    assert json.loads(weak(f"analyze {arguments} --gold check.jsonl --json"))["gold"]["docs"] == 5


def test_train_from_configs_alone_gives_accurate_model(weak):
    weak("init . --task classifier")
    spacy.util.import_file("functions", "scripts/functions.py")
    config = spacy.util.load_config("configs/labeller.cfg")
    config["initialize"]["components"]["weak_naive_bayes"] = {"corpus": "assets/texts.jsonl"}
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    nlp.initialize()
    nlp.to_disk("labeller")
    config = spacy.util.load_config("configs/textcat.cfg")
    reader = {"path": "assets/texts.jsonl", "labeller": "labeller", "gold": "assets/dev.jsonl"}
    config["corpora"] = {
        "train": {"@readers": "spacy_weak.Corpus.v1", **reader},
        "dev": {"@readers": "spacy_weak.Gold.v1", "path": "assets/dev.jsonl"},
    }
    config.to_disk("train.cfg")
    train("train.cfg", "training", overrides={"training.max_steps": 200})
    assert spacy.load("training/model-best").meta["performance"]["cats_score"] > 0.9


def test_init_existing_file_writes_nothing(weak):
    Path("project.yml").write_text("mine")
    assert "exists already" in weak("init .", fails=True)
    assert [file.name for file in Path().iterdir()] == ["project.yml"]


def test_wheel_contains_every_module_and_both_projects(weak, root, tmp_path):
    tracked = subprocess.run(
        ["git", "ls-files"], cwd=root, capture_output=True, text=True
    ).stdout.split()
    for name in filter(lambda name: (root / name).exists(), tracked):
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "source" / name).write_bytes((root / name).read_bytes())
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", "source"],
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(Path("dist").iterdir())).extractall("site")
    assert all(Path("site", name).exists() for name in tracked if name.startswith("spacy_weak/"))
    code = """
from pathlib import Path
from spacy_weak.cli import init
print(init.__file__)
init.init(Path("../a"))
init.init(Path("../b"), "classifier")
init.init(Path("../c"), labels="A", texts=Path("../a/assets/texts.jsonl"))"""
    output = subprocess.run(
        [sys.executable, "-c", code], cwd="site", capture_output=True, text=True
    ).stdout
    assert str(tmp_path / "site") in output
    weak("init expected/a"), weak("init expected/b --task classifier")
    weak("init expected/c --labels A --texts a/assets/texts.jsonl")
    for file in Path("expected").rglob("*.*"):
        assert file.read_bytes() == file.relative_to("expected").read_bytes()


@pytest.fixture
def offline(monkeypatch, tmp_path):
    """`spacy download` hangs, and packages go to a temporary directory."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/bin")
    monkeypatch.setattr(init.sysconfig, "get_path", lambda name: tmp_path / "site")

    def write_program(name, script):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "bin" / name).chmod(0o755)
        return str(tmp_path / "bin" / name)

    monkeypatch.setattr(init.sys, "executable", write_program("python", "exec sleep 60"))
    return write_program


def test_download_timeout_prints_commands_to_run(weak, offline):
    assert "is installed already" in weak("download en_core_web_sm")
    output = weak("download xx_none --timeout 0.2", fails=True)
    assert "timeout after 0.2 seconds" in output
    assert "python -m spacy download xx_none" in output


def test_download_failure_falls_back_to_conda_forge(weak, offline):
    offline("micromamba", 'mkdir -p "$4/xx_none/data" "$4/xx_none-1.dist-info"')
    assert "Installed xx_none" in weak("download xx_none --timeout 1")
    assert Path("site/xx_none/data").is_dir()
    assert Path("site/xx_none-1.dist-info").is_dir()
