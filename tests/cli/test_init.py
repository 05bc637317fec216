"""`weak init --labels`: a project with the user's labels and texts."""

import gzip
import re
from pathlib import Path

import pytest
import spacy
import srsly
from weasel.util import load_project_config

from spacy_weak import read_docs
from spacy_weak.cli.init import init
from spacy_weak.runs.templates import MULTILINGUAL_ENCODER

CNN_VARIABLES = {"encoder": "", "max_steps": 2}
TEXTS = ["She has asthma.", "He has gout.", "They are well."]
GOLD = {
    "tagger": [
        {"text": TEXTS[0], "spans": [{"start": 8, "end": 14, "label": "rare disease"}]},
        {"text": TEXTS[2], "spans": []},
    ],
    "classifier": [{"text": TEXTS[0], "label": "rare disease"}, {"text": TEXTS[2], "label": "B"}],
}
INIT = "init . --labels 'rare disease, B' --texts 'my texts.txt'"

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


@pytest.fixture(autouse=True)
def texts_file(weak):
    Path("my texts.txt").write_text("\n".join(TEXTS))


def add_source(factory, file_name, content):
    Path(file_name).write_text(content)
    with Path("configs/labeller.cfg").open("a") as file:
        file.write(f'\n[components.rules]\nfactory = "{factory}"\npath = "{file_name}"\n')


@pytest.mark.parametrize("task", GOLD)
def test_init_labels_writes_nothing_of_sample(weak, task):
    weak(f"{INIT} --task {task}")
    assets = {file.name: file.read_text() for file in Path("assets").iterdir()}
    assert assets == {"texts.txt": "\n".join(TEXTS), "gold.jsonl": "", "dev.jsonl": ""}
    assert not load_project_config(Path()).get("assets")
    for name in re.findall(r"(?:assets|configs|scripts)/\w+\.\w+", Path("project.yml").read_text()):
        assert Path(name).exists()
    (block,) = spacy.util.load_config("configs/labeller.cfg")["components"].values()
    assert block["labels"] == ["rare disease", "B"]


@pytest.mark.slow
@pytest.mark.parametrize("task", GOLD)
def test_workflow_without_rules_asks_for_gold_and_trains_on_it(weak, run_step, task):
    weak(f"{INIT} --task {task}")
    with pytest.raises(AssertionError, match=r"nothing to train on.*spacy weak serve"):
        run_step("all", **CNN_VARIABLES)
    srsly.write_jsonl("assets/gold.jsonl", GOLD[task])
    assert "gold alone" in run_step("all", **CNN_VARIABLES)
    assert Path("training/model-best/meta.json").exists()
    assert "rare disease" in spacy.load("training/pipeline").components[-1][1].labels


@pytest.mark.parametrize(
    ("factory", "file_name"),
    [
        ("weak_gazetteer", "words.txt"),
        ("weak_gazetteer", "words.csv"),
        ("weak_regex", "regexes.tsv"),
        ("weak_matcher", "patterns.jsonl"),
        ("weak_etf_matcher", "patterns.toml"),
        ("weak_lexicon", "lexicon.tsv"),
        ("weak_similar_phrases", "phrases.csv"),
        ("weak_similar_texts", "texts.csv"),
    ],
)
def test_aggregate_empty_rule_file_gives_no_votes(weak, factory, file_name):
    weak(INIT)
    add_source(factory, file_name, "")
    assert "gave 0 labels" in weak("aggregate configs/labeller.cfg assets/texts.txt a --save saved")
    doc = spacy.load("saved")(TEXTS[0])
    assert not doc.spans["rules"]


def test_annotate_rule_without_parse_names_base_setting(weak):
    weak(INIT)
    add_source("weak_matcher", "patterns.jsonl", '{"label": "B", "pattern": [{"POS": "NOUN"}]}')
    output = weak("annotate configs/labeller.cfg assets/texts.txt votes", fails=True)
    assert 'set base = "en_core_web_sm"' in output


def test_init_reader_options_are_saved_and_gold_is_converted(weak):
    Path("a $b.CSV.gz").write_bytes(gzip.compress("id,Body\n1,Søren is ill\n".encode("cp1252")))
    Path("gold.conll").write_text("Ada B-A\nleft O\n")
    options = "--text-key Body --encoding cp1252 --gold gold.conll --lang nb"
    weak(f"init 'my project' --labels A --texts 'a $b.CSV.gz' {options}")
    variables, nlp = load_project_config(Path("my project"))["vars"], spacy.blank("xx")
    assert (variables["base"], variables["encoder"]) == ("blank:nb", MULTILINGUAL_ENCODER)
    assert [x.text for x in read_docs(f"my project/{variables['texts']}", nlp)] == ["Søren is ill"]
    (doc,) = read_docs("my project/assets/gold.jsonl", nlp)
    assert [(span.text, span.label_) for span in doc.ents] == [("Ada", "A")]


def test_init_gold_with_several_classes_names_multilabel_setting(weak):
    srsly.write_jsonl("gold.jsonl", [{"text": TEXTS[0], "cats": {"A": 1, "B": 1}}])
    with pytest.warns(UserWarning, match="multilabel = true"):
        init(Path(), "classifier", "A,B", Path("my texts.txt"), Path("gold.jsonl"))
    assert next(srsly.read_jsonl("assets/gold.jsonl"))["cats"] == {"A": 1, "B": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--labels A,,B", "empty label"),
        ("--labels A,a", "'a' duplicates 'A'"),
        ("--labels 'US$'", "contain none of $"),
        ("""--labels '"A","B"'""", "must start with a letter"),
        ("--labels A,O", "'O' can't be a label"),
        ("--labels '<unknown>'", "is reserved"),
        ("", "needs both --labels and --texts"),
        ("--labels A --task parser", "use one of 'classifier', "),
        ("--labels A --task classifier", "has one class"),
        ("--labels A --lang klingon", "can't load the language"),
        ("--labels A --texts absent.txt", "no such file"),
        ("--labels A --texts empty.txt", "has no text"),
        ("--labels A --texts table.csv", "--text-key"),
        ("--labels A --texts .", "contains the project directory"),
        ("--labels 'Rare Disease' --gold tagger.jsonl", "Did you mean 'Rare Disease'?"),
        ("--labels A,B --gold classifier.jsonl", "no document has spans"),
    ],
)
def test_init_invalid_argument_writes_nothing(weak, options, message):
    if "--texts ." not in options:
        Path("empty.txt").touch()
        Path("table.csv").write_text("id,body\n1,She has asthma.\n")
        for task, records in GOLD.items():
            srsly.write_jsonl(f"{task}.jsonl", records)
    assert message in weak(f"init project --texts 'my texts.txt' {options}", fails=True)
    assert not Path("project").exists()
