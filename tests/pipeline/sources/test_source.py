import numpy as np
import pytest
import rules
from spacy.tokens import Span
from spacy.util import ignore_error
from voting import format_votes

from spacy_weak import WeakError, add_labelling_function, read_docs


@pytest.mark.parametrize(
    "function, expected",
    [
        (lambda doc: [(np.int64(0), 1, "X"), (0, 1, "X"), (1, 1, "X")], "X[0:1]"),
        (lambda doc: [Span(doc, 1, 2, "X")], "X[1:2]"),
        (lambda doc: "X", "X[0:2]"),
        (lambda doc: iter(["Y", "X"]), "X[0:2] Y[0:2]"),
        (lambda doc: None, ""),
    ],
)
def test_weak_function_valid_result_becomes_votes(nlp, function, expected):
    add_labelling_function(nlp, "lf", function)
    doc = nlp("a b")
    assert "lf" in doc.spans
    assert format_votes(doc, "lf") == expected


@pytest.mark.parametrize(
    "function, cause",
    [
        (lambda doc: 1 / 0, "ZeroDivisionError"),
        (lambda doc: [(0, 9, "X")], "the document has 2"),
        (lambda doc: [(-1, 1, "X")], "the document has 2"),
        (lambda doc: [doc[0:1]], "needs a string"),
        (lambda doc: [(0, 1)], "Yield"),
    ],
)
def test_weak_function_invalid_result_names_source_and_document(nlp, function, cause):
    add_labelling_function(nlp, "first", rules.find_titles)
    add_labelling_function(nlp, "broken", function)
    doc = nlp.make_doc("Ada left")
    with pytest.raises(WeakError, match=f"'broken'.*'Ada left'.*{cause}"):
        nlp(doc)
    assert format_votes(doc, "first") == "PER[0:1]"


def test_pipe_error_handler_skips_only_failing_document(nlp):
    add_labelling_function(nlp, "second", lambda doc: [(1, 2, "X")])
    nlp.set_error_handler(ignore_error)
    assert [doc.text for doc in nlp.pipe(["a b", "c", "d e"])] == ["a b", "d e"]


def test_source_exclude_filter_and_label_map_all_apply(nlp):
    add_labelling_function(nlp, "first", lambda doc: [(0, 1, "X")])
    options = {"exclude": ["first"], "span_filter": rules.is_long, "label_map": {"PER": "NAME"}}
    add_labelling_function(nlp, "names", rules.find_titles, **options)
    assert format_votes(nlp("Maria met Al and Quill"), "names") == "NAME[4:5]"


@pytest.mark.parametrize(
    "reads, message",
    [
        ({"a": ["b"], "b": []}, "Put 'b' before 'a'"),
        ({"a": ["b"], "b": ["a"]}, "cycle: a -> b -> a"),
        ({"names": [], "b": ["nmes"]}, "Did you mean 'names'"),
    ],
)
def test_source_invalid_reads_raises(nlp, reads, message):
    for name, others in reads.items():
        add_labelling_function(nlp, name, rules.find_titles, reads=others)
    with pytest.raises(WeakError, match=message):
        nlp("Ada")


def test_component_dot_in_name_raises(nlp):
    with pytest.raises(WeakError, match="'a_b'"):
        add_labelling_function(nlp, "a.b", rules.find_titles)


@pytest.mark.fresh_vocab
def test_weak_imported_other_whitespace_finds_votes(nlp, tmp_path):
    file = tmp_path / "tool.conll"
    file.write_text("Ada B-PER\n's O\ncat O\n\nNothing O\n")
    nlp.add_pipe("weak_imported", "tool").add_docs(read_docs(file, nlp))
    nlp.from_bytes(nlp.to_bytes())
    make_doc_with_votes, abstained, unlisted = nlp.pipe(["  Ada's cat", "Nothing", "Other"])
    assert format_votes(make_doc_with_votes, "tool") == "PER[1:2]"
    assert len(abstained.spans["tool"]) == 0
    assert "tool" not in unlisted.spans
