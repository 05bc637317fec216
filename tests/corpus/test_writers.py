import pytest
import spacy
from spacy.tokens import Doc, Span
from spacy.training.converters import conll_ner_to_docs
from voting import fit_and_annotate, format_votes, make_doc_with_votes

from spacy_weak import WeakError, read_docs, training_docs, write_docs
from spacy_weak.corpus.shards import Shard
from spacy_weak.tokens.votes import write_votes


@pytest.fixture
def aggregated(nlp):
    doc = make_doc_with_votes(
        nlp,
        "Ada met Zorp . It rained . Bo left .",
        a="PER[0:1] ENT[2:3] PER[7:8]",
        b="PER[0:1] ORG[7:8]",
        c="PER[7:8]",
    )
    for token in doc:
        token.is_sent_start = token.i in (0, 4, 7)
    doc.user_data = {"id": "first", "meta": {"year": 1999}}
    fit_and_annotate(nlp, "weak_majority", [doc], label_groups={"ENT": ["PER", "ORG"]})
    return doc


def format_tags(docs):
    return ["".join(token.ent_iob_ or "-" for token in doc) for doc in docs]


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, ["BO-OOOOBOO"]),
        ({"min_score": 0.9}, ["BO-OOOO-OO"]),
        ({"unlabelled": "missing"}, ["BO-O---BOO"]),
        ({"unlabelled": "skip"}, ["BO-O", "BOO"]),
    ],
)
def test_training_docs_options_determine_tags(aggregated, options, expected):
    docs = list(training_docs([aggregated], **options))
    assert format_tags(docs) == expected
    assert list(docs[0].spans) == ["sc"]


def test_training_docs_gold_replaces_aggregate_of_same_text(nlp, aggregated):
    gold = nlp("Cy ran")
    gold.ents = [Span(gold, 0, 1, "PER")]
    assert format_tags(training_docs([aggregated], gold=[gold])) == ["BO", "BO-O", "BOO"]
    same = Doc(nlp.vocab, [token.text for token in aggregated], ents=["O"] * 10)
    assert format_tags(training_docs([aggregated], gold=[same])) == ["O" * 10]


def test_training_docs_edge_whitespace_is_trimmed(nlp):
    doc = nlp("Acme\nfell")
    write_votes(doc, "lf", [(0, 2, "ORG")])
    fit_and_annotate(nlp, "weak_majority", [doc])
    assert [ent.text for ent in next(training_docs([doc])).ents] == ["Acme"]


@pytest.mark.parametrize("name", ["a.spacy", "a.jsonl", "a.jsonl.gz", "a.conll", "directory"])
def test_write_docs_round_trip_keeps_missing_tokens(nlp, aggregated, tmp_path, name):
    for _ in range(2):
        write_docs(training_docs([aggregated]), tmp_path / name)
    (doc,) = read_docs(tmp_path / name, nlp)
    assert format_tags([doc]) == ["BO-OOOOBOO"]
    assert name == "a.conll" or doc.user_data == aggregated.user_data


def test_conll_output_converts_with_spacy(nlp, tmp_path):
    doc = Doc(nlp.vocab, ["Ada", "left"], ents=["B-PER", "O"])
    write_docs([doc, doc], tmp_path / "a.conll")
    docs = conll_ner_to_docs((tmp_path / "a.conll").read_text(), no_print=True)
    assert [(doc.text, doc.ents[0].text) for doc in docs] == [("Ada left ", "Ada")] * 2


def test_write_docs_failure_keeps_existing_files(nlp, tmp_path):
    def yield_then_fail():
        yield nlp("a")
        raise OSError("No space left on device")

    (tmp_path / "a.jsonl").write_text("old")
    with pytest.raises(OSError):
        write_docs(yield_then_fail(), tmp_path / "a.jsonl")
    with pytest.raises(WeakError, match="is no export"):
        write_docs([nlp("a")], tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.jsonl", "old")]


@pytest.mark.slow
def test_shard_round_trip_is_lossless_and_keeps_input(en_model):
    doc = en_model("She was born in Oslo. Dogs ran.")
    doc.cats = {"A": 0.25}
    doc.user_data = {"id": 7, ("._.", "note", None, None): "kept"}
    write_votes(doc, "lf", [(4, 5, "LOC")], reads=["other"])
    write_votes(doc, "abstaining", [])
    doc.spans["linked"] = [Span(doc, 4, 5, "LOC", kb_id="Q585", span_id="x")]
    doc.spans["linked"].attrs["by"] = "linker"
    before = doc.to_bytes()
    data, vocab = Shard.from_docs([doc, en_model("")]).to_bytes(), spacy.blank("en").vocab
    loaded, empty = Shard.load(data, vocab).to_docs(vocab)
    assert doc.to_bytes() == before
    assert not empty.spans
    assert loaded.to_json() == doc.to_json()
    assert loaded.user_data == doc.user_data
    assert {k: g.attrs for k, g in loaded.spans.items()} == {
        k: g.attrs for k, g in doc.spans.items()
    }
    assert loaded.spans["linked"][0].id_ == "x"
    assert format_votes(loaded, "lf") == "LOC[4:5]"
