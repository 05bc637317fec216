"""`spacy weak optimize`, on the tiny trained models that release 0.3.0 stored."""

import json
import multiprocessing
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
from spacy.training import Example

from spacy_weak import read_docs
from spacy_weak.errors import WeakError
from spacy_weak.ml.int8_backend import Int8Backend
from spacy_weak.runs import optimizing
from spacy_weak.runs.pruning import find_unused_components

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

STORED = Path(__file__).parents[1] / "stored"
BASE_NAMES = ["tok2vec", "tagger", "parser", "attribute_ruler", "lemmatizer", "ner"]
SCRIPT = """
import json, sys
sys.modules.update(transformers=None, safetensors=None, huggingface_hub=None)
import spacy
if __name__ == "__main__":
    texts = json.loads(sys.argv[1])
    tagger, source = spacy.load("tagger"), spacy.load("phrases")
    docs = [*tagger.pipe(texts, n_process=2, batch_size=2), *source.pipe(texts)]
    print(json.dumps([[[x.start, x.end, x.label_] for key in doc.spans for x in doc.spans[key]]
                      for doc in docs]))
"""


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    directory = tmp_path_factory.mktemp("originals")
    shutil.unpack_archive(STORED / "release_0_3/files.tar.xz", directory)
    return directory


@pytest.fixture
def stored(tmp_path):
    """Unpack the optimized pipelines, and return their recorded outputs."""
    shutil.unpack_archive(STORED / "optimized1.zip", tmp_path)
    return srsly.read_json(tmp_path / "expected.json")


def list_spans(doc):
    return [[x.start, x.end, x.label_] for key in doc.spans for x in doc.spans[key]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["spans/model", "spans/pipeline", "classes/model", "classes/pipeline"]
)
def test_optimize_trained_pipeline_keeps_predictions(weak, originals, name):
    gold_path = originals / name.partition("/")[0] / "gold.jsonl"
    output = weak(f"optimize {originals / name} copy --texts {gold_path}")
    assert "Converted to int8: weak_t" in output and "(100.0%) have the same" in output
    assert "Speed: " in output and "Size: " in output
    original, copy = spacy.load(originals / name), spacy.load("copy")
    assert [x for x in copy.meta["requirements"] if "spacy_weak[inference]" in x]
    assert not list(Path("copy").rglob("*.safetensors"))
    for text in [doc.text for doc in read_docs(gold_path, original)][:5] + [""]:
        expected, actual = original(text), copy(text)
        assert list_spans(actual) == list_spans(expected)
        assert actual.cats == pytest.approx(expected.cats, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["phrases", "texts"])
def test_optimize_example_source_needs_no_checkpoint(weak, originals, name):
    shutil.copytree(originals / "encoder", "encoder")
    (_, original), *_ = spacy.load(originals / "examples" / name).pipeline
    expected = original.get_vectors()
    weak(f"optimize {originals / 'examples' / name} copy")
    shutil.rmtree("encoder")
    (_, source), *_ = spacy.load("copy").pipeline
    assert source.get_external_fingerprint() != original.get_external_fingerprint()
    for label, vectors in source.get_vectors().items():
        assert (vectors * expected[label]).sum(axis=1).min() > 0.99


def test_optimize_spacy_network_copies_weights_without_held_out_predictions(weak, originals):
    nlp = spacy.load(originals / "classes/cnn_model")
    nlp.get_pipe("weak_textcat").cfg.update(held_out_predictions={"a": []}, gold_hashes=["a"])
    nlp.to_disk("model")
    assert "the weights are unchanged" in weak("optimize model copy")
    copy = spacy.load("copy")
    assert copy("a good text").cats == nlp("a good text").cats
    assert "held_out_predictions" not in copy.get_pipe("weak_textcat").cfg
    assert copy.get_pipe("weak_textcat").train_hashes == ["a"]
    assert not [x for x in copy.meta["requirements"] if "[" in x]


def test_optimize_transformer_source_names_it(weak, nlp):
    nlp.add_pipe("weak_transformer", "names", config={"model": "missing"})
    nlp.to_disk("model")
    assert "Can't optimize 'names' (weak_transformer)" in weak("optimize model copy", fails=True)
    assert not Path("copy").exists()


@pytest.mark.slow
@pytest.mark.parametrize("factory", ["weak_model", "weak_classifier"])
def test_optimize_source_that_loads_pytorch_model_names_it(weak, nlp, originals, factory):
    settings = {"model": str(originals / "classes/model")}
    if factory == "weak_classifier":
        settings = {"classifier": {"@misc": "spacy_weak.Textcat.v1", **settings}}
    nlp.add_pipe(factory, "wrapper", config=settings)
    nlp.to_disk("model")
    assert f"'wrapper' ({factory}): it needs PyTorch" in weak("optimize model copy", fails=True)


def test_optimize_output_is_model_refuses(weak, stored):
    assert "would replace tagger" in weak("optimize tagger tagger", fails=True)


@pytest.mark.slow
def test_stored_copy_without_pytorch_in_workers_gives_recorded_spans(stored, write_file, tmp_path):
    command = [sys.executable, write_file("run.py", SCRIPT), json.dumps(stored["texts"])]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == stored["tagger"] + stored["phrases"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_stored_copy_after_fork_predicts(stored, tmp_path):
    nlp, context = spacy.load(tmp_path / "tagger"), multiprocessing.get_context("fork")
    nlp(text := stored["texts"][0])
    queue = context.Queue()
    process = context.Process(target=lambda: queue.put(list_spans(nlp(text))), daemon=True)
    process.start()
    assert queue.get(timeout=60) == stored["tagger"][0]
    process.join()


@pytest.mark.parametrize("name", ["tagger", "phrases"])
def test_stored_copy_saved_again_gives_recorded_spans(weak, stored, name):
    assert "the weights are unchanged" in weak(f"optimize {name} copy")
    nlp = spacy.load("copy")
    restored = spacy.util.load_model_from_config(nlp.config).from_bytes(nlp.to_bytes())
    assert list(map(list_spans, restored.pipe(stored["texts"]))) == stored[name]


def test_stored_copy_training_is_refused(stored, tmp_path):
    nlp = spacy.load(tmp_path / "tagger")
    doc = nlp.make_doc("Ada left")
    with pytest.raises(WeakError, match="Train the original model"):
        nlp.update([Example.from_dict(doc, {"entities": [(0, 3, "PER")]})])


def test_stored_copy_truncated_weights_are_reported(stored, tmp_path):
    path = tmp_path / "tagger/weak_tagger/encoder.model.bin"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(WeakError, match="is damaged"):
        spacy.load(tmp_path / "tagger")


def test_stored_copy_without_runtime_names_extra(stored, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctranslate2", None)
    with pytest.raises(WeakError, match=r"\[inference\]"):
        spacy.load(tmp_path / "tagger")


@spacy.registry.misc("tests.AcceptAll.v1")
def make_filter():
    return lambda span: True


@pytest.mark.parametrize(
    "factory, settings, token, expected",
    [
        ("weak_gazetteer", {}, None, BASE_NAMES),
        ("weak_gazetteer", {"lemmas": True}, None, ["ner"]),
        ("weak_regex", {"extent": "sentence"}, None, ["tagger", *BASE_NAMES[3:]]),
        ("weak_regex", {"span_filter": {"@misc": "tests.AcceptAll.v1"}}, None, []),
        ("weak_matcher", {}, {"LOWER": "a"}, BASE_NAMES),
        ("weak_matcher", {}, {"pos": "NOUN"}, ["lemmatizer", "ner"]),
        ("weak_matcher", {}, {"IS_SENT_START": False}, ["tagger", *BASE_NAMES[3:]]),
        ("weak_model", {}, None, ["tagger", "attribute_ruler", "lemmatizer"]),
        ("weak_etf_matcher", {}, None, ["lemmatizer"]),
        ("merge_entities", {}, None, []),
    ],
)
def test_find_unused_components_keeps_what_source_reads(nlp, factory, settings, token, expected):
    for name in BASE_NAMES:
        nlp.add_pipe(name)
    source = nlp.add_pipe(factory, config=settings)
    if token:
        source.add_patterns({"X": [[token]]})
    nlp.add_pipe("weak_majority", config={"labels": ["X"]})
    assert find_unused_components(nlp) == expected


@pytest.mark.fresh_vocab
@pytest.mark.parametrize(
    "options, expected", [("", []), ("--keep-base", ["sentencizer"]), ("--texts texts.txt", [])]
)
def test_optimize_unused_base_is_removed(weak, nlp, write_file, options, expected):
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("weak_regex").add_patterns({"LOC": ["Oslo"]})
    nlp.vocab.set_vector("Oslo", np.ones(4, "f"))
    nlp.to_disk("model")
    write_file("texts.txt", "Ada left. Oslo is cold.")
    weak(f"optimize model copy {options}")
    copy = spacy.load("copy")
    assert copy.pipe_names == [*expected, "weak_regex"]
    assert copy.vocab.has_vector("Oslo") == bool(expected)


def test_optimize_removal_changes_votes_keeps_base(weak, nlp, write_file, monkeypatch):
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("weak_matcher").add_patterns({"LOC": [[{"IS_SENT_START": True}]]})
    nlp.to_disk("model")
    write_file("texts.txt", "Ada left. Oslo is cold.")
    monkeypatch.setattr(optimizing, "find_unused_components", lambda nlp: ["sentencizer"])
    weak("optimize model copy --texts texts.txt")
    assert spacy.load("copy").pipe_names == ["sentencizer", "weak_matcher"]


@pytest.mark.parametrize(
    ("variable", "runtimes", "parent", "expected"),
    [("", {}, None, 4), ("", {1: "parent's"}, None, 1), ("", {}, "main", 1), ("2", {}, "main", 0)],
)
def test_int8_thread_count_is_one_in_workers(monkeypatch, variable, runtimes, parent, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr("os.process_cpu_count", lambda: 16)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: parent)
    backend = object.__new__(Int8Backend)
    backend._runtimes = runtimes
    assert backend._choose_thread_count() == expected
