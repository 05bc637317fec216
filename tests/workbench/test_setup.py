"""The edits of the Set-up view: their effect on the files, and on the workflow."""

import json
import threading
from pathlib import Path

import pytest
import spacy
from served import FILES, write_project

from spacy_weak.corpus.readers import ReaderOptions, read_docs
from spacy_weak.errors import WeakError
from spacy_weak.ml.embeddings import Embeddings
from spacy_weak.workbench.editors.config_files import ConfigFile
from spacy_weak.workbench.editors.file_edits import FileEdit, write_edits
from spacy_weak.workbench.editors.gold_labels import GoldLabels
from spacy_weak.workbench.editors.rule_labels import rename_etf_label

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

SHORT_FORM = """\
# LOC is a location.
[nlp]
lang = "en"

[components]

[components.places]
factory = "weak_gazetteer"
path = "places.txt"
label = LOC

# Phrases that are certain.
[components.corrections]
factory = "weak_gazetteer"
path = "corrections.csv"
weight = 5

[components.patterns]
factory = "weak_matcher"
path = "patterns.jsonl"
label_map = {"CITY": "LOC"}

[components.towns]
factory = "weak_function"
function = {"@misc": "towns"}

# The label model.
[components.weak_hmm]
factory = "weak_hmm"
labels = ["DATE",
    # LOC includes lakes.
    "LOC", "PER"]
label_groups = {"ENT": ["LOC", "PER"]}
"""
SHORT_FILES = {
    "labeller.cfg": SHORT_FORM,
    "code.py": (
        "import spacy\n\n@spacy.registry.misc('towns')\ndef make_towns():\n"
        "    return lambda doc: [(x.i, x.i + 1, 'LOC') for x in doc if x.text == 'Quito']\n"
    ),
    "corrections.csv": 'label,text\n!LOC,Paris\n"LOC","Tana"\nLOC,LOC\nPER,Bo\n',
    "patterns.jsonl": '{"label":"LOC",  "pattern": [{"TEXT": "LOC"}]}\n',
    "gold.jsonl": json.dumps({"text": "Nothing happened in Quito.", "spans": [[20, 25, "LOC"]]})
    + "\n",
}


def read_project_files():
    paths = [*map(Path, FILES), *Path("assets").rglob("*.*")]
    return {path.as_posix(): path.read_bytes() for path in paths}


def aggregate_corpus(weak):
    """Return each document's spans, as the workflow's command labels them."""
    options = "--code code.py --gold gold.jsonl"
    weak(f"aggregate labeller.cfg texts.jsonl aggregated {options}")
    return list_stored_spans("aggregated")


def list_stored_spans(path):
    docs = read_docs(path, spacy.blank("en"))
    return [[(x.start, x.end, x.label_) for x in doc.spans["weak_hmm"]] for doc in docs]


def test_rename_label_changes_all_files_and_undo_restores_them(serve, tmp_path, weak):
    write_project(tmp_path, **{x: text.replace("\n", "\r\n") for x, text in SHORT_FILES.items()})
    served, before = serve(), read_project_files()
    spans = served.list_accepted_spans()

    result = served.call_api("rename_label", old="LOC", new="Zone é")

    assert "towns may still vote LOC" in result["message"] and "instead" not in result["message"]
    expected_config = (
        SHORT_FORM.replace('"LOC"', '"Zone é"')
        .replace("= LOC", '= "Zone é"')
        .replace('"towns"}\n', '"towns"}\nlabel_map = {"LOC": "Zone é"}\n')
    )
    expected = {
        "labeller.cfg": expected_config,
        "corrections.csv": 'label,text\n!Zone é,Paris\n"Zone é","Tana"\nZone é,LOC\nPER,Bo\n',
        "patterns.jsonl": '{"label":"Zone é",  "pattern": [{"TEXT": "LOC"}]}\n',
    }
    expected = {name: text.replace("\n", "\r\n").encode() for name, text in expected.items()}
    for name in ("gold.jsonl", "dev.jsonl"):
        expected[name] = before[name].replace(b"LOC", "Zone é".encode())
    assert read_project_files() == before | expected
    renamed = [[(a, b, x.replace("LOC", "Zone é")) for a, b, x in doc] for doc in spans]
    assert any(renamed) and served.list_accepted_spans() == aggregate_corpus(weak) == renamed

    served.call_api("undo_setup", undo_id=result["undo_id"])
    assert read_project_files() == before and served.list_accepted_spans() == spans


def test_source_edits_in_short_form_stay_in_one_block(serve, tmp_path):
    write_project(tmp_path, **SHORT_FILES)
    served = serve()
    served.call_api("add_source", name="days", rule_type="regex", label="DATE")
    served.call_api("set_weight", name="days", weight=2.5)
    served.call_api("set_weight", name="corrections", weight=3)
    message = served.call_api("remove_source", name="places")["message"]

    assert "stay in places.txt" in message and Path("places.txt").exists()
    places = SHORT_FORM[SHORT_FORM.index("[components.places]") : SHORT_FORM.index("# Phrases")]
    days = (
        '[components.days]\nfactory = "weak_regex"\npath = "assets/rules/days.txt"\n'
        'label = "DATE"\nweight = 2.5\n\n# The label model.'
    )
    expected = SHORT_FORM.replace(places, "").replace("# The label model.", days)
    assert Path("labeller.cfg").read_text() == expected.replace("weight = 5", "weight = 3")


def test_source_edits_in_long_form_agree_with_the_workflow(served, weak):
    before = read_project_files()
    added = served.call_api("add_source", name="lakes", rule_type="words")
    served.call_rule_api("save_rule", "lakes", {"pattern": "Lake Tana", "label": "LOC"})
    steps = [
        served.call_api("set_weight", name="lakes", weight=4),
        served.call_api("remove_source", name="corrections"),
    ]
    config = Path("labeller.cfg").read_text()
    assert "corrections" not in config and 'weights = {"lakes": 4}' in config
    assert (3, 5, "LOC") in served.list_accepted_spans()[2]
    assert served.list_accepted_spans() == aggregate_corpus(weak)

    for step in [*reversed(steps), added]:
        served.call_api("undo_setup", undo_id=step["undo_id"])
    assert read_project_files() == before | {
        "assets/rules/lakes.csv": b"text,label\nLake Tana,LOC\n"
    }


def test_setup_refused_edits_change_no_file(served):
    before = read_project_files()
    for endpoint, parameters, message in [
        ("remove_label", {"label": "LOC"}, "1 in dev.jsonl, 3 in places.txt"),
        ("remove_source", {"name": "places"}, "an input of 'people'"),
        ("add_label", {"label": "loc"}, "duplicates 'LOC'"),
        ("add_label", {"label": "${paths.x}"}, "must start with a letter"),
        ("rename_label", {"old": "LOC", "new": "PER"}, "duplicates 'PER'"),
        ("add_source", {"name": "../x", "rule_type": "words"}, "must start with a letter"),
        ("add_source", {"name": "days", "rule_type": "words"}, "'days' already"),
        ("add_source", {"name": "x", "rule_type": "etf"}, "need a dependency parse"),
        ("add_source", {"name": "x", "rule_type": "tokens", "case_sensitive": True}, "not load"),
        ("set_weight", {"name": "days", "weight": -1}, "greater than or equal to 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            served.call_api(endpoint, **parameters)
        assert read_project_files() == before
    assert served.wait_until_idle()["error"] is None


def test_undo_add_label_after_it_is_used_is_refused(served):
    before = read_project_files()
    undo_id = served.call_api("add_label", label="ORG")["undo_id"]
    Path("corrections.csv").write_text("text,label\nNothing,!ORG\n")
    with pytest.raises(ValueError, match="used since: 1 in corrections.csv"):
        served.call_api("undo_setup", undo_id=undo_id)
    Path("corrections.csv").write_bytes(before["corrections.csv"])
    served.call_api("remove_label", label="ORG")
    assert read_project_files() == before


def test_remove_label_that_a_function_votes_maps_it_to_null(serve, tmp_path):
    config = SHORT_FORM.replace("label = LOC", "label = PER")
    files = {"corrections.csv": "text,label\n", "patterns.jsonl": "", "gold.jsonl": ""}
    write_project(tmp_path, **SHORT_FILES | files | {"labeller.cfg": config, "dev.jsonl": ""})
    assert "votes of towns" in serve().call_api("remove_label", label="LOC")["message"]
    expected = config.replace('"LOC", ', "").replace('"LOC"}', "null}")
    expected = expected.replace('"towns"}\n', '"towns"}\nlabel_map = {"LOC": null}\n')
    assert Path("labeller.cfg").read_text() == expected


@pytest.mark.parametrize(
    "record",
    [
        '{"text": "A", "id": "A", "spans": [{"start": 0, "end": 1, "text": "A", "label": "%s"}]}',
        '{"text": "A b", "meta": {"label": "A"}, "entities": {"%s": ["A"]}}',
        '{"words": ["A", "b"], "tags": ["B-%s", "O"]}',
        '{"text": "A", "cats": {"%s": 0.0, "B": 1}}',
        '{"text": "A",   "label":"%s"}',
    ],
)
def test_rename_gold_label_changes_only_the_annotation(nlp, write_file, record):
    path = write_file("gold.jsonl", record % "A")
    (edit,) = GoldLabels([path], nlp, ReaderOptions()).rename_label("A", "Z")
    assert edit.after == record % "Z"


def test_rename_gold_label_in_csv_is_refused(nlp, write_file):
    gold = GoldLabels([write_file("gold.csv", "text,label\nHi,A\n")], nlp, ReaderOptions())
    with pytest.raises(WeakError, match="gold.csv has gold with the label 'A'"):
        gold.rename_label("A", "Z")


def test_rename_etf_label_keeps_entity_tags():
    text = "main = '<LOC><GAZ_%s>(?P<%s>.*?)</LOC>[[[%s]]]'\nexamples = ['[LOC](%s)']"
    assert rename_etf_label(text % (("LOC",) * 4), "LOC", "Z", True) == text % (("Z",) * 4)


def test_config_file_follows_references_and_subsections(write_file):
    text = '[vars]\nx = ["A"]\n[a]\nlabels = ${vars.x}\n[a.weights]\n# why\nold = 1\nb: 2'
    config = ConfigFile(write_file("a.cfg", text))
    config.insert_item(("a", "labels"), "B")
    config.remove_value(("a", "weights", "old"))
    config.set_value(("a", "weights", "c"), 3)
    expected = text.replace('"A"', '"A", "B"').replace("old = 1\n", "") + "\nc = 3\n"
    assert config.to_edit().after == expected


def test_write_edits_with_a_changed_file_restores_the_others(tmp_path, write_file):
    first, last, new = write_file("a.txt", "a"), write_file("b.txt", "changed"), tmp_path / "c.txt"
    edits = [FileEdit(first, "a", "x"), FileEdit(new, None, ""), FileEdit(last, "b", "x")]
    with pytest.raises(WeakError, match="b.txt has changed"), write_edits(edits):
        pass
    assert (first.read_text(), last.read_text(), new.exists()) == ("a", "changed", False)


def test_add_source_with_examples_loads_encoder_before_any_preview(served, monkeypatch):
    loaded = threading.Event()
    monkeypatch.setattr(Embeddings, "get_fingerprint", lambda self: "fingerprint")
    monkeypatch.setattr(Embeddings, "load_encoder", lambda self: loaded.set())
    served.call_api("add_source", name="similar", rule_type="examples")
    assert loaded.wait(timeout=30)
