"""Files that earlier releases stored must load completely and give the recorded outputs.

`stored/README.md` lists the fixtures. Add fixtures; never change the existing ones.
"""

import json
import shutil
import socket
import zipfile
from pathlib import Path

import pytest
import spacy
import srsly
from spacy.cli.train import train
from stored import outputs, user_model  # noqa: F401  (`user_model` registers a label model)

from spacy_weak import read_docs

STORED = Path(__file__).with_name("stored")
ARCHIVES = sorted(STORED.glob("version*.zip"))
RELEASE_0_3 = STORED / "release_0_3"
TOLERANCE = 1e-4
ENCODER_TOLERANCE = 0.03  # some processors run an encoder in bfloat16


def serialize_spans(doc):
    spans = {key: [[s.start, s.end, s.label_] for s in group] for key, group in doc.spans.items()}
    return {"text": doc.text, "spans": spans}


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def stored(request, tmp_path):
    zipfile.ZipFile(request.param).extractall(tmp_path)
    return tmp_path, json.loads((tmp_path / "expected.json").read_text(encoding="utf-8"))


def test_pipeline_of_each_format_version_gives_recorded_labels(stored):
    directory, records = stored
    nlp = spacy.load(directory / "pipeline")
    for doc, expected in zip(nlp.pipe(record["text"] for record in records), records, strict=True):
        expected["spans"].pop("gold", None)  # commands add this group
        assert serialize_spans(doc) == {"text": expected["text"], "spans": expected["spans"]}
        assert doc.spans["weak_hmm"].attrs["scores"] == pytest.approx(expected["scores"], abs=1e-5)
        assert doc.cats == pytest.approx(expected["cats"], abs=1e-5)


@pytest.mark.parametrize("name", ["corpus", "corpus.spacy"])
def test_corpus_of_each_format_version_loads_completely(stored, nlp, name):
    directory, records = stored
    for doc, expected in zip(read_docs(directory / name, nlp), records, strict=True):
        assert serialize_spans(doc) == {"text": expected["text"], "spans": expected["spans"]}
        assert list(doc.spans["weak_hmm"].attrs["scores"]) == pytest.approx(expected["scores"])
        assert (doc.user_data["id"], doc.cats) == (expected["id"], pytest.approx(expected["cats"]))


@pytest.mark.parametrize("stored", ARCHIVES[:2], indirect=True)
def test_migrated_segment_model_keeps_shape_floor_of_its_release(stored):
    directory, _ = stored
    version = srsly.read_msgpack(directory / "pipeline/weak_hmm/data.msgpack")["version"]
    saved = spacy.load(directory / "pipeline").get_pipe("weak_hmm").to_bytes()
    (parameters,) = srsly.msgpack_loads(saved)["data"]["parameters"]
    assert parameters["looks"]["floor"] == {1: -4, 2: -3}[version]


@pytest.fixture
def release_0_3(tmp_path, monkeypatch):
    """Extract the files of release 0.3.0 into the working directory."""
    shutil.unpack_archive(RELEASE_0_3 / "files.tar.xz", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPACY_WEAK_CACHE", str(tmp_path / "cache"))


def assert_outputs_match(actual, expected_path, tolerance=TOLERANCE):
    """Compare `actual` with the JSON file `expected_path`, and list every difference."""
    expected, actual = srsly.read_json(expected_path), outputs.normalize_outputs(actual)
    if differences := list(outputs.find_differences(expected, actual, tolerance)):
        outputs.write_outputs(actual, actual_path := Path("actual.json").resolve())
        heading = f"{len(differences)} differences between {expected_path} and {actual_path}:"
        pytest.fail("\n".join([heading, *differences[:40]]), pytrace=False)


def assert_pipeline_matches(name, tolerance=TOLERANCE, path=None):
    """Check the pipeline at `path` (default: `name`) as loaded, and after another save and load."""
    expected_path = RELEASE_0_3 / f"{name.replace('/', '_')}.json"
    texts = [doc["text"] for doc in srsly.read_json(expected_path)["docs"]]
    nlp = spacy.load(Path(path or name))
    assert_outputs_match(outputs.collect_pipeline_outputs(nlp, texts), expected_path, tolerance)
    nlp.to_disk("saved_again")
    nlp = spacy.load(Path("saved_again"))
    assert_outputs_match(outputs.collect_pipeline_outputs(nlp, texts), expected_path, tolerance)
    return nlp, texts


@pytest.mark.parametrize(
    "name",
    [
        "spans/labeller",
        "spans/label_models",
        "spans/cnn_model",
        "classes/labeller",
        "classes/label_models",
        "classes/cnn_model",
        "classes/multilabel_pipeline",
        "units/labeller",
    ],
)
@pytest.mark.slow
def test_stored_pipeline_gives_recorded_outputs(release_0_3, name):
    assert_pipeline_matches(name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "spans/model",
        "spans/pipeline",
        "spans/partial_pipeline",
        "classes/model",
        "classes/pipeline",
        "classes/noisy_pipeline",
        "examples/texts",
        "examples/phrases",
    ],
)
def test_stored_pipeline_with_encoder_gives_recorded_outputs(release_0_3, name):
    assert_pipeline_matches(name, ENCODER_TOLERANCE)


@pytest.mark.filterwarnings("ignore:.*refused")
@pytest.mark.parametrize("task", ["spans", "classes", "multilabel"])
def test_stored_llm_answers_from_cache_and_keeps_spent_budget(release_0_3, monkeypatch, task):
    def reject_connection(_, address):
        pytest.fail(f"The source connected to {address} although its answers are cached.")

    monkeypatch.setattr(socket.socket, "connect", reject_connection)
    nlp, texts = assert_pipeline_matches(f"llm/{task}")
    estimate = nlp.get_pipe("llm").estimate(map(nlp.make_doc, texts))
    assert estimate.calls == 0
    assert "9,996 calls and 9,999,800 tokens" in str(estimate)


@pytest.mark.parametrize("task", ["spans", "classes", "units"])
def test_stored_corpus_gives_recorded_docs_gold_and_exports(release_0_3, weak, nlp, task):
    actual = outputs.collect_corpus_outputs(weak, read_docs(f"{task}/corpus", nlp), task)
    assert_outputs_match(actual, RELEASE_0_3 / f"{task}_corpus.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "model", "text", "expected"),
    [
        ("spans", "spans", "we met Ann Lee in Rome today .", ["PERSON", "PLACE"]),
        ("classes", "classes", "my refund money paid today .", ["BILLING"]),
        ("units", "classes", "my refund money paid today .", ["BILLING"]),
    ],
)
def test_stored_corpus_trains_with_stored_config(release_0_3, task, model, text, expected):
    paths = {"paths.train": f"{task}/corpus", "paths.gold": f"{task}/gold.jsonl"}
    train(f"{model}/cnn_model/config.cfg", "training", overrides=paths)
    doc = spacy.load("training/model-best")(text)
    classes = [label for label, score in doc.cats.items() if score > 0.5]
    assert [span.label_ for span in doc.ents] + classes == expected


@pytest.mark.slow
@pytest.mark.parametrize("task", ["spans", "classes"])
def test_combine_on_stored_inputs_has_stored_pipeline_as_baseline(release_0_3, weak, task):
    weak(f"combine {task}/labeller {task}/model {task}/corpus combined")
    nlp = spacy.load("combined")
    nlp.pipeline[-1][1].weights = None  # the baseline is the combiner of 0.3
    nlp.to_disk("combined")
    assert_pipeline_matches(f"{task}/pipeline", ENCODER_TOLERANCE, "combined")


@pytest.mark.slow
@pytest.mark.parametrize("task", [pytest.param("tagger", marks=pytest.mark.network), "classifier"])
def test_sample_project_gives_recorded_outputs(weak, nlp, task):
    actual = outputs.collect_sample_outputs(weak, lambda path: read_docs(path, nlp), task)
    assert_outputs_match(actual, STORED / "samples" / f"{task}.json", tolerance=2e-3)
