"""Votes as span groups, in copies of a Doc and after retokenization."""

import pickle

import pytest
import spacy
from spacy.tokens import DocBin, Span
from voting import fit_and_annotate, format_votes, make_doc_with_votes

from spacy_weak import WeakError, training_docs
from spacy_weak.tokens.votes import Votes, read_votes


def test_read_votes_copy_of_doc_has_same_votes(nlp):
    doc = make_doc_with_votes(nlp, "a b", lf="X[0:1]")
    read_votes(doc, "lf").clear()
    for copy in (doc, doc.copy(), pickle.loads(pickle.dumps(doc))):
        assert format_votes(copy, "lf") == "X[0:1]"


def test_write_votes_new_vocab_gets_label():
    for _ in range(2):
        doc = make_doc_with_votes(spacy.blank("en"), "a", lf="Novel[0:1]")
        assert doc.spans["lf"][0].label_ == "Novel"


def test_from_docs_third_party_group_shares_labels(nlp):
    doc = make_doc_with_votes(nlp, "a b", lf="X[0:1]")
    doc.spans["other"] = [Span(doc, 1, 2, "X")]
    assert Votes.from_docs([doc], ["lf", "other"]).labels == ["X"]


def merge_tokens(doc):
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[1:3])
    return doc


def test_read_votes_aligned_spans_after_merge_are_valid(nlp):
    doc = merge_tokens(make_doc_with_votes(nlp, "a b c d e", before="X[0:1]", after="X[3:4]"))
    doc.spans["after"][0] = Span(doc, 2, 3, "X")
    assert (format_votes(doc, "before"), format_votes(doc, "after")) == ("X[0:1]", "X[2:3]")


@pytest.mark.parametrize("vote", ["PER[3:4]", "PER[4:5]", "PER[1:3]"])
def test_training_docs_merge_after_aggregation_raises(nlp, vote):
    fit_and_annotate(nlp, "weak_majority", docs := [make_doc_with_votes(nlp, "a b c d e", lf=vote)])
    with pytest.raises(WeakError, match="merged or split after 'out' voted"):
        list(training_docs(map(merge_tokens, docs)))


COPY_FUNCTIONS = {
    "copy": lambda doc: doc.copy(),
    "pickle": lambda doc: pickle.loads(pickle.dumps(doc)),
    "docbin": lambda doc: next(DocBin(docs=[doc]).get_docs(doc.vocab)),
}


@pytest.mark.parametrize("copy", COPY_FUNCTIONS)
def test_aggregator_merge_in_copy_raises(nlp, copy):
    doc = merge_tokens(
        COPY_FUNCTIONS[copy](make_doc_with_votes(nlp, "Dr Ann Lee left Oslo today", lf="LOC[4:5]"))
    )
    with pytest.raises(WeakError, match="merged or split after 'lf' voted"):
        fit_and_annotate(nlp, "weak_majority", [doc])


def test_aggregator_merge_in_saved_third_party_group_raises(nlp):
    doc = make_doc_with_votes(nlp, "Dr Ann Lee left Oslo today")
    doc.spans["ruler"] = [Span(doc, 4, 5, "LOC")]
    with pytest.raises(WeakError, match="merged or split after 'ruler' voted"):
        fit_and_annotate(
            nlp, "weak_majority", [COPY_FUNCTIONS["docbin"](merge_tokens(doc))], sources=["ruler"]
        )


@pytest.mark.parametrize("merge_first", [True, False])
def test_pipeline_merge_raises_only_after_source(nlp, merge_first):
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "La Paz"}])
    nlp.add_pipe("weak_gazetteer", "people").add_entries({"PER": ["Ada"]})
    nlp.add_pipe("merge_entities", **{"before" if merge_first else "after": "people"})
    nlp.add_pipe("weak_majority", "out", config={"labels": ["PER"]})
    if merge_first:
        assert format_votes(nlp("La Paz met Ada today")) == "PER[2:3]"
    else:
        with pytest.raises(WeakError, match="merged or split after 'people' voted"):
            nlp("La Paz met Ada today")
