"""What saved models and pipelines hold, and that spaCy's commands and packages load them."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import spacy
import srsly
from spacy.tokens import DocBin
from spacy.training import Example
from weasel.cli.run import project_run

import spacy_weak
from spacy_weak.pipeline.saving import find_requirements

PRIVATE_TEXT = "Zyxqwert of Oslo paid the invoice with 4111222233334444 from jo.qux@example.org."
PRIVATE_STRINGS = [b"yxqwert", b"4111222233334444", b"jo.qux", b"ticket-9271", b"Goldonlyname"]
SHOUTING_CONFIG = """
[nlp]
lang = "en"
pipeline = ["shouting", "weak_class_majority"]

[components]
weak_class_majority = {"factory": "weak_class_majority", "labels": ["LOUD", "CALM"]}

[components.shouting]
factory = "weak_function"
function = {"@misc": "spacy_weak.Imported.v1", "path": "functions:label_shouting"}
"""
SHOUTING_CODE = """
import jinja2

def label_shouting(doc):
    return "LOUD" if doc.text.isupper() else "CALM"
"""


@pytest.fixture
def run_step(spacy_command):
    def run_step(name):
        variables = {"encoder": "", "max_steps": 2, "texts": "texts.jsonl"}
        project_run(Path(), name, overrides={f"vars.{k}": v for k, v in variables.items()})

    return run_step


def find_private_strings(directory):
    files = filter(Path.is_file, Path(directory).rglob("*"))
    return [(file, x) for file in files for x in PRIVATE_STRINGS if x in file.read_bytes()]


def read_meta(directory):
    return json.loads(Path(directory, "meta.json").read_text())


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "first_steps", "standalone_step", "gold"),
    [
        ("tagger", ["parse"], "train_ner", {"spans": [[0, 12, "PERSON"]]}),
        ("classifier", [], "train_textcat", {"label": "BILLING"}),
    ],
)
def test_workflow_outputs_hold_no_corpus_string_or_unmeasured_score(
    weak, run_step, spacy_command, task, first_steps, standalone_step, gold
):
    weak(f"init . --task {task}")
    records = list(srsly.read_jsonl("assets/texts.jsonl"))[::3]
    srsly.write_jsonl("texts.jsonl", [*records, {"id": "ticket-9271", "text": PRIVATE_TEXT}])
    srsly.write_jsonl("assets/gold.jsonl", [{"text": "Goldonlyname paid.", **gold}])
    for step in (*first_steps, "aggregate", "train", "combine"):
        run_step(step)
    votes = "--initialize.components." + ("weak_hmm" if first_steps else "weak_naive_bayes")
    config = Path("configs/labeller.cfg")
    if not first_steps:
        config.write_text(f"{config.read_text()}\n[{votes[2:]}]\ncorpus = null\n")
    assemble = f"python -m spacy assemble {config} training/assembled {votes}.corpus"
    spacy_command([*assemble.split(), "corpus/annotated"])
    assert not find_private_strings("training")
    for directory in Path("training").iterdir():
        assert "performance" not in read_meta(directory)
        (requirement,) = read_meta(directory)["requirements"]
        assert requirement.startswith("spacy_weak>=")

    run_step("export")
    run_step(standalone_step)
    assert not find_private_strings("training")
    assert "performance" not in read_meta("training/model-best")  # the dev set had weak labels
    assert read_meta("training/model-best")["requirements"] == []
    assert "weak" not in Path("training/model-best/config.cfg").read_text()


@pytest.mark.slow
def test_export_new_classifier_project_with_empty_gold_writes_training_data(weak, run_step):
    weak("init . --task classifier")
    Path("assets/texts.jsonl").copy("texts.jsonl")
    run_step("aggregate")
    run_step("export")
    assert len(DocBin().from_disk(next(Path("corpus/train").iterdir()))) > 30


@pytest.mark.slow
def test_train_config_without_saver_keeps_gold_score_and_no_corpus_string(weak):
    weak("init . --task classifier")
    config = spacy.util.load_config("configs/textcat.cfg")
    del config["training"]["before_to_disk"]
    reader = {"@readers": "spacy_weak.Gold.v1", "path": "gold.jsonl"}
    config["corpora"] = {"train": reader, "dev": reader}
    config.to_disk("train.cfg")
    records = [{"text": PRIVATE_TEXT, "label": "BILLING"}, {"text": "Hello", "label": "ACCOUNT"}]
    srsly.write_jsonl("gold.jsonl", records)
    weak("train train.cfg --output training --training.max_steps 2")
    assert read_meta("training/model-best")["performance"]["cats_score"] > 0
    assert not find_private_strings("training")


@pytest.mark.slow
def test_save_pipeline_base_model_predicts_identically_without_its_scores(tmp_path):
    nlp = spacy.load("en_core_web_sm")
    texts = [PRIVATE_TEXT, "Who did Mr. O'Neil say wasn't better than the geese in 1999?"]
    expected = [doc.to_json() for doc in nlp.pipe(texts)]
    spacy_weak.save_pipeline(nlp, tmp_path)
    assert [doc.to_json() for doc in spacy.load(tmp_path).pipe(texts)] == expected
    assert not find_private_strings(tmp_path)
    assert "performance" not in read_meta(tmp_path)


@pytest.mark.fresh_vocab
def test_save_pipeline_keeps_strings_of_edit_trees_and_vectors(nlp, tmp_path):
    example = Example.from_dict(nlp.make_doc("Häuser"), {"lemmas": ["Haus"]})
    nlp.add_pipe("trainable_lemmatizer", config={"min_tree_freq": 1})
    nlp.initialize(lambda: [example])
    nlp.vocab.set_vector("vectorword", np.ones(4, dtype="float32"))
    spacy_weak.save_pipeline(nlp, tmp_path)
    loaded = spacy.load(tmp_path)
    assert [loaded.vocab.strings[key] for key in loaded.vocab.vectors] == ["vectorword"]
    assert loaded("Mäuser")[0].lemma_ == "Maus"


class HashedMarker:
    """A third-party component that relies on the vocabulary to store its string."""

    def __call__(self, doc):
        return doc

    def to_disk(self, path, exclude=()):
        path.mkdir()


@pytest.mark.fresh_vocab
def test_save_pipeline_third_party_component_keeps_initial_strings(nlp, tmp_path):
    spacy.Language.factory("hashed_marker", func=lambda nlp, name: HashedMarker())
    nlp.add_pipe("hashed_marker")
    nlp.vocab.strings.add("marker")
    initial_strings = list(nlp.vocab.strings)
    nlp(PRIVATE_TEXT)
    spacy_weak.save_pipeline(nlp, tmp_path, initial_strings=initial_strings)
    assert "marker" in srsly.read_json(tmp_path / "vocab/strings.json")
    assert not find_private_strings(tmp_path)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"factory": "ner"}, []),
        ({"factory": "weak_gazetteer", "span_filter": None}, ["spacy_weak"]),
        ({"factory": "weak_llm", "model": "gpt-4.1"}, ["spacy_weak[llm]"]),
        ({"model": {"@architectures": "spacy_weak.Encoder.v1"}}, ["spacy_weak[transformers]"]),
        ({"factory": "weak_model", "model": "en_core_web_sm"}, ["en_core_web_sm", "spacy_weak"]),
        ({"factory": "lemmatizer", "mode": "pymorphy3"}, ["pymorphy3"]),
        ({"@tokenizers": "spacy.ja.JapaneseTokenizer"}, ["spacy[ja]"]),
    ],
)
def test_find_requirements_component_config_lists_its_packages(nlp, monkeypatch, block, expected):
    nlp.add_pipe("sentencizer")  # `block` replaces its config, so no model is loaded
    monkeypatch.setattr(nlp, "get_pipe_config", lambda name: block)
    assert sorted(name.partition(">=")[0] for name in find_requirements(nlp)) == expected


@pytest.mark.slow
def test_imported_function_loads_in_spacy_apply_package_and_wheel(weak):
    Path("scripts").mkdir()
    Path("scripts/functions.py").write_text(SHOUTING_CODE)
    Path("rules.cfg").write_text(SHOUTING_CONFIG)
    srsly.write_jsonl("texts.jsonl", [{"text": "STOP"}, {"text": "please"}])
    code = "--code scripts/functions.py"
    weak(f"aggregate rules.cfg texts.jsonl labels --save labeller {code}")
    run_python(*f"-m spacy apply labeller texts.jsonl out.spacy {code} --n-process 2".split())
    docs = DocBin().from_disk("out.spacy").get_docs(spacy.blank("en").vocab)
    assert [doc.spans["shouting"][0].label_ for doc in docs] == ["LOUD", "CALM"]

    run_python(*f"-m spacy package labeller . --name loud --build none {code}".split())
    run_python("-m", "build", "--wheel", "--no-isolation", "-o", "dist", "en_loud-0.0.0")
    zipfile.ZipFile(next(Path("dist").iterdir())).extractall()
    metadata = Path("en_loud-0.0.0.dist-info/METADATA").read_text()
    assert "Requires-Dist: spacy_weak" in metadata
    assert "Requires-Dist: Jinja2" in metadata
    Path("functions.py").write_text("label_shouting = None  # an unrelated module of the same name")
    script = "import spacy; print(spacy.load('en_loud')('STOP').cats['LOUD'] > 0.5)"
    assert run_python("-c", script) == "True\n"


@pytest.mark.slow
@pytest.mark.parametrize("attribute", ["function", "span_filter"])
def test_pipe_lambda_with_two_processes_names_component(nlp, attribute):
    functions = {"function": read_meta, attribute: lambda value: None}
    spacy_weak.add_labelling_function(nlp, "anonymous", **functions)
    with pytest.raises(spacy_weak.WeakError, match=f"'anonymous': `{attribute}`.*top level"):
        list(nlp.pipe(["a", "b"], n_process=2))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*no importable name")
def test_annotate_lambda_with_two_processes_prints_remedy(nlp, weak):
    spacy_weak.add_labelling_function(nlp, "anonymous", lambda doc: "X")
    nlp.to_disk("labeller")
    Path("texts.txt").write_text("a\nb\n")
    assert "top level" in weak("annotate labeller texts.txt out --n-process 2", fails=True)
