"""Entry points, saving and loading, and other processes."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import rules
import spacy
import srsly
from spacy.training import Example
from voting import format_votes

from spacy_weak import WeakError, add_labelling_function
from spacy_weak.task import tasks

TEXTS = ["Ada met Quill in Oslo.", "Is Oslo far?", "", "nothing here"] * 20


def run_python(code, *arguments):
    path = os.pathsep.join([str(Path(rules.__file__).parent), os.environ["PYTHONPATH"]])
    environment = {**os.environ, "PYTHONPATH": path}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return process.stdout


def build_labeller():
    nlp = spacy.blank("en")
    add_labelling_function(nlp, "titles", rules.find_titles, span_filter=rules.is_long)
    add_labelling_function(nlp, "question", rules.classify_question)
    nlp.add_pipe("weak_gazetteer", "locations").add_entries({"LOC": ["Oslo"]})
    spans = {
        "labels": ["PER", "LOC"],
        "sources": ["titles", "locations"],
        "weights": {"locations": 2},
    }
    classes = {"labels": ["QUESTION", "OTHER"], "sources": ["question"]}
    nlp.add_pipe("weak_majority", config=spans)
    nlp.add_pipe("weak_class_majority", config=classes)
    nlp.add_pipe("weak_hmm", "paper", config={**spans, "states": "BIO"}).fit(nlp.pipe(TEXTS))
    nlp.add_pipe("weak_naive_bayes", config=classes).fit(nlp.pipe(TEXTS))
    nlp.add_pipe("weak_hmm", config=spans).fit(nlp.pipe(TEXTS))
    return nlp


@pytest.fixture(scope="module")
def labeller():
    return build_labeller()


def serialize_results(docs):
    return [[doc.to_json()["spans"], doc.cats, doc.spans["weak_hmm"].attrs] for doc in docs]


def test_entry_points_match_registered_names():
    points = {point.name: point.load() for point in distribution("spacy_weak").entry_points}
    registry_names = [
        "architectures",
        "batchers",
        "callbacks",
        "factories",
        "loggers",
        "misc",
        "readers",
        "scorers",
    ]
    registries = [getattr(spacy.registry, name) for name in registry_names]
    names = {n for r in registries for n in r.get_all() if n.startswith(("weak_", "spacy_weak."))}
    assert names == points.keys() - {"weak", *tasks.get_all()}


@pytest.mark.slow
def test_blank_pipeline_imports_no_heavy_package():
    code = """
import sys, spacy
before = set(sys.modules)
spacy.blank("en")
print(*{name.partition(".")[0] for name in set(sys.modules) - before})"""
    imported = set(run_python(code).split())
    assert "spacy_weak" in imported
    assert not imported & {"scipy", "hmmlearn", "sklearn", "regex", "transformers", "pandas"}


@pytest.mark.slow
def test_saved_pipeline_spawned_processes_give_same_results(labeller, tmp_path):
    labeller.to_disk(tmp_path)
    code = f"""
import json, multiprocessing, sys, spacy
multiprocessing.set_start_method("spawn")
docs = spacy.load(sys.argv[1]).pipe({TEXTS[:4]!r}, n_process=2, batch_size=4)
print(json.dumps([[d.to_json()["spans"], d.cats, d.spans["weak_hmm"].attrs] for d in docs]))"""
    assert json.loads(run_python(code, tmp_path)) == serialize_results(labeller.pipe(TEXTS[:4]))
    assert format_votes(labeller(TEXTS[0]), "weak_hmm") == "PER[2:3] LOC[4:5]"


def test_pipeline_from_bytes_gives_same_results(labeller):
    copy = spacy.util.load_model_from_config(labeller.config).from_bytes(labeller.to_bytes())
    assert serialize_results(copy.pipe(TEXTS[:4])) == serialize_results(labeller.pipe(TEXTS[:4]))


@pytest.mark.slow
def test_package_of_labeller_loads(labeller, tmp_path):
    labeller.to_disk(tmp_path / "labeller")
    spacy.cli.package(
        tmp_path / "labeller", tmp_path, name="rules", version="1", create_sdist=False
    )
    package = tmp_path / "en_rules-1"
    shutil.copy(package / "meta.json", package / "en_rules")  # as its setup.py does
    code = """
import sys
sys.path.insert(0, sys.argv[1])
import en_rules
doc = en_rules.load()("in Oslo")
print(doc.spans["weak_hmm"][0].label_)"""
    assert run_python(code, package) == "LOC\n"


def test_function_without_importable_name_warns_on_save_and_raises_on_load(nlp, tmp_path):
    add_labelling_function(nlp, "lf", lambda doc: "X")
    with pytest.warns(UserWarning, match="this process only"):
        nlp.to_disk(tmp_path)
    assert format_votes(spacy.load(tmp_path)("a"), "lf") == "X[0:1]"
    with pytest.raises(WeakError, match="top level of a module"):
        spacy.load(tmp_path, config={"components.lf.function.path": "nowhere:lf"})
    with pytest.raises(WeakError, match="standard library"):
        spacy.load(tmp_path, config={"components.lf.function.path": "os:getcwd"})


def test_load_incompatible_data_raises(labeller, tmp_path):
    labeller.to_disk(tmp_path)
    with pytest.raises(WeakError, match="other labels"):
        spacy.load(tmp_path, config={"components.weak_hmm.labels": ["PER", "ORG"]})
    with pytest.raises(WeakError, match="format 99"):
        labeller.get_pipe("weak_hmm").from_bytes(srsly.msgpack_dumps({"version": 99, "data": {}}))


def test_evaluate_labeller_returns_aggregator_scores(labeller):
    gold = {
        "entities": [(0, 3, "PER"), (8, 13, "PER"), (17, 21, "LOC")],
        "cats": {"OTHER": 1, "QUESTION": 0},
    }
    scores = labeller.evaluate([Example.from_dict(labeller.make_doc(TEXTS[0]), gold)])
    assert (scores["ents_p"], scores["ents_r"], scores["cats_micro_f"]) == (
        1,
        pytest.approx(2 / 3),
        1,
    )


def test_fit_gold_without_votes_runs_sources(nlp):
    add_labelling_function(nlp, "titles", rules.find_titles)
    hmm = nlp.add_pipe("weak_hmm", config={"labels": ["PER"]})
    gold = [Example.from_dict(nlp.make_doc("Then Bo left"), {"entities": [(5, 7, "PER")]})]
    assert (
        hmm.fit(nlp.pipe(TEXTS), gold=gold)
        .estimator.label_model.models[0]
        .parameters.calibration.shift
    )
    with pytest.raises(WeakError, match="has spans or classes"):
        hmm.fit(nlp.pipe(TEXTS), gold=[nlp.make_doc("No labels")])
    assert hmm.estimator.label_model.models[0].parameters.calibration.shift
