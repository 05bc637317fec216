import json
import zlib

import pytest
import spacy
from spacy.tokens import DocBin, Span
from voting import format_votes, make_doc_with_votes

from spacy_weak import WeakError, read_docs
from spacy_weak.corpus.readers import ReaderOptions, read_gold_docs
from spacy_weak.util import files


def get_entities(doc):
    return [(ent.text, ent.label_) for ent in doc.ents]


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", "One, two\n\nThree\n"),
        ("A.TXT.gz", "\ufeffOne, two\r\nThree"),
        ("a.jsonl", '{"text": "One, two"}\n\n{"Text": "Three"}'),
        ("a.json", '["One, two", {"text": "Three"}]'),
        ("a.json", '{"text": "One, two"}\n{"text": "Three"}\n'),
        ("a.csv", 'text\r"One, two"\rThree\r'),
        ("a.csv", 'text\n"One, two"\nThree'),
        ("a.csv.gz", "My texts;\n\nnote;TEXT\nx;One, two\n;\ny;Three\n"),
        ("a.tsv", "text\tlabel\nOne, two\t\nThree\t\n"),
    ],
)
def test_each_format_yields_same_texts(read, name, content):
    assert [(doc.user_data["id"], doc.text) for doc in read(name, content)] == [
        (1, "One, two"),
        (2, "Three"),
    ]


def test_paragraphs_and_directories_are_split_into_docs(read, nlp, tmp_path):
    assert [doc.text for doc in read("a.txt", "a\nb\n\nc", split="paragraphs")] == ["a\nb", "c"]
    read("b.jsonl", [{"text": "d"}])
    (tmp_path / ".hidden.txt").write_text("no")
    actual = [(doc.user_data["id"], doc.text) for doc in read_docs(tmp_path, nlp)]
    assert actual == [("a.txt", "a\nb\n\nc"), ("b.jsonl#1", "d")]


def test_csv_columns_yield_id_metadata_and_class(read):
    (doc,) = read("a.csv", "ID,body,Label,year\n007,Hello, GOOD ,1999", text_key="body")
    assert (doc.user_data, doc.cats) == ({"id": "007", "meta": {"year": "1999"}}, {"GOOD": 1})


LABEL_STUDIO_RESULT = {"result": [{"value": {"start": 0, "end": 9, "labels": ["PER"]}}]}


@pytest.mark.parametrize(
    "record",
    [
        {"spans": [{"start": 0, "end": 9, "label": "PER", "token_start": 0}], "answer": "accept"},
        {"entities": [{"start": 0, "end": 10, "type": "PER", "text": "Ada Quill "}]},
        {"label": [[0.0, "9", " PER "]]},
        {"text": None, "words": ["Ada", "Quill", "left"], "spans": [[0, 2, "PER"]]},
    ],
)
def test_span_notations_yield_entities(read, record):
    (doc,) = read("a.jsonl", [{"text": "Ada Quill left", **record}])
    assert get_entities(doc) == [("Ada Quill", "PER")]
    assert doc[2].ent_iob_ == "O"


def test_label_studio_prediction_yields_votes(read):
    task = {
        "id": 4,
        "data": {"text": "Ada Quill left"},
        "annotations": [LABEL_STUDIO_RESULT],
        "predictions": [{**LABEL_STUDIO_RESULT, "model_version": "llm"}],
    }
    (doc,) = read("a.json", json.dumps([task]))
    assert (doc.user_data["id"], get_entities(doc), format_votes(doc, "llm")) == (
        4,
        [("Ada Quill", "PER")],
        "PER[0:2]",
    )


def test_rejected_answer_yields_no_entities(read):
    (doc,) = read("a.jsonl", [{"text": "Ada", "spans": [[0, 3, "PER"]], "answer": "reject"}])
    assert not doc.has_annotation("ENT_IOB")


def test_misaligned_span_is_expanded_and_counted(read):
    with pytest.warns(UserWarning, match="2 spans cut a token"):
        (doc,) = read(
            "a.jsonl",
            [
                {
                    "text": "Ada Quill",
                    "spans": [[1, 6, "PER"]],
                    "votes": {"llm": [[0, 2, "PER"]], "mood": "CALM"},
                }
            ],
        )
    assert (get_entities(doc), format_votes(doc, "llm"), format_votes(doc, "mood")) == (
        [("Ada Quill", "PER")],
        "PER[0:1]",
        "CALM[0:2]",
    )


@pytest.mark.parametrize(
    "tags", ["B-P I-P B-P O", "I-P I-P B-P O", "B-P L-P U-P O", "b-P e-P s-P o"]
)
@pytest.mark.parametrize("separator", [" ", "\t", " NN "])
def test_conll_tag_scheme_yields_entities(read, tags, separator):
    lines = "\n".join(separator.join(pair) for pair in zip("abc#", tags.split(), strict=True))
    (doc,) = read("a.conll", f"# a comment\n-DOCSTART- O\n\n{lines}\n\nd I-P\n")
    assert get_entities(doc) == [("a b", "P"), ("c", "P"), ("d", "P")]
    assert len(list(doc.sents)) == 2
    assert len(read("b.conll", f"{lines}\n\n\n{lines}")) == 2


def test_wrench_split_yields_gold_and_votes(read, tmp_path):
    (tmp_path / "label.json").write_text('{"0": "HAM", "1": "SPAM"}')
    (doc,) = read(
        "a.json", [{"7": {"data": {"text": "hi you"}, "label": 0, "weak_labels": [-1, 1]}}]
    )
    assert (doc.cats, format_votes(doc, "lf0"), format_votes(doc, "lf1")) == (
        {"HAM": 1},
        "",
        "SPAM[0:2]",
    )
    (tmp_path / "meta.json").write_text('{"lf": ["geo", "wiki"]}')
    item = {
        "data": {"text": ["in", "Oslo"]},
        "label": ["O", "B-LOC"],
        "weak_labels": [["O", "O"], ["B-LOC", "O"]],
    }
    (doc,) = read("a.json", [{"0": item}])
    assert (get_entities(doc), format_votes(doc, "geo"), format_votes(doc, "wiki")) == (
        [("Oslo", "LOC")],
        "LOC[1:2]",
        "",
    )


def test_skweak_docbin_yields_votes(nlp, read):
    doc = nlp("Ada left")
    doc.spans["lf"] = doc.spans["hmm"] = [Span(doc, 0, 1, "PER")]
    doc.spans["hmm"].attrs = {"probs": {0: {"B-PER": 0.9}}, "aggregated": True, "sources": ["lf"]}
    (loaded,) = read(
        "a.spacy", DocBin(["LEMMA", "TAG"], store_user_data=True, docs=[doc]).to_bytes()
    )
    assert format_votes(loaded, "lf") == "PER[0:1]"


def test_skip_and_limit_select_docs_with_their_votes(nlp, read):
    docs = [make_doc_with_votes(nlp, f"w{i} x y", lf=f"L{i}[{i % 3}:3]") for i in range(6)]
    actual = read("a.spacy", DocBin(docs=docs).to_bytes(), skip=2, limit=2)
    assert [(doc[0].text, format_votes(doc, "lf")) for doc in actual] == [
        ("w2", "L2[2:3]"),
        ("w3", "L3[0:3]"),
    ]


def test_read_docs_blank_norwegian_pipeline_tokenizes(tmp_path):
    (tmp_path / "a.txt").write_text("Blåbær fra Tromsø", encoding="utf-8")
    assert len(next(read_docs(tmp_path / "a.txt", spacy.blank("nb")))) == 3


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.jsonl", '{"text": "a"}\n{"text": ', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", [{"id": "x", "txet": "a"}], r"line 1 \(document 'x'\).*Did you mean 'txet'"),
        ("a.jsonl", [{"text": 5}], "line 1: 'text' is 5"),
        ("a.jsonl", [[1]], "line 1: expected an object"),
        ("a.jsonl", '{"text": "\\ud83d"}', "line 1.*surrogate"),
        ("a.jsonl", [{"text": "a", "spans": [[0, 5, "X"]]}], "0-5 is not within"),
        ("a.jsonl", [{"text": "a", "spans": [{"start": 0, "label": "X"}]}], 'needs a "label"'),
        (
            "a.jsonl",
            [{"text": "a b", "spans": [{"start": 0, "end": 1, "label": "X", "text": "b"}]}],
            "says 'b', but covers 'a'",
        ),
        ("a.jsonl", "[" * 100_000, "nests too deeply"),
        ("a.csv", "body\na", "no header row with the column 'text'"),
        ("a.conll", "a O\nb PERSON", "a.conll, line 2: expected a word and then a tag"),
        ("a.json", [{"0": {"weak_labels": []}}], "item '0': not in WRENCH's format"),
        ("a.txt", "blåbær".encode("latin-1"), "not UTF-8"),
        ("a.txt", "a" * 1_000_001, "line 1.*the limit is 1,000,000"),
        ("a.spacy", b"nonsense", "not a DocBin"),
        ("a.docx", "a", "Give its `format`"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_raises_with_location(read, name, content, message):
    with pytest.raises(WeakError, match=message):
        read(name, content)


def test_excessive_compression_ratio_raises(read, monkeypatch):
    monkeypatch.setattr(files, "_MIN_SIZE_FOR_RATIO_CHECK", 100_000)
    with pytest.raises(WeakError, match="compression ratio exceeds"):
        read("a.txt.gz", "\n" * 3_000_000)
    with pytest.raises(WeakError, match="compression ratio exceeds"):
        read("a.spacy", zlib.compress(bytes(30_000_000), 9))
    monkeypatch.setattr(files, "_MAX_LINE_LENGTH", 1000)
    with pytest.raises(WeakError, match="line 2: over 1,000 characters"):
        read("a.txt", "a\n" + "b" * 5000)


@pytest.mark.parametrize("record", [{"label": []}, {"answer": "accept"}, {"spans": []}])
def test_record_without_entities_yields_outside_tags(read, record):
    assert read("a.jsonl", [{"text": "Rain", **record}])[0][0].ent_iob_ == "O"


def test_gold_key_with_other_value_is_metadata(read):
    other = {"entities": {"hashtags": []}, "tags": ["e-mail"], "votes": 3, "answer": "42"}
    (doc,) = read("a.jsonl", [{"text": "Rain", **other}])
    assert doc.user_data["meta"] == other
    assert not doc.cats
    assert not doc.spans


def test_tokens_with_tags_yield_entities(read):
    (doc,) = read("a.jsonl", [{"tokens": ["Ada", "left"], "labels": ["B-PER", "O"]}])
    assert get_entities(doc) == [("Ada", "PER")]
    assert not doc.cats


def test_read_lines_crlf_across_blocks_is_one_line_end(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(b"a" * (2**20 - 1) + b"\r\nb\rc")
    assert [line[-3:] for line in files.read_lines(path, newline="")] == ["a\r\n", "b\r", "c"]


@pytest.mark.parametrize(
    "name, content, expected",
    [
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}\n{"text": "c"}', ["a", "b", "c"]),
        ("a.json", '[{"data": {"text": "a"}}]', ["a"]),
        ("a.csv", "text,label\na,X", ["a"]),
        ("a.csv", "text,body\na,b", ["b"]),
        ("a.csv", "", []),
    ],
)
def test_read_gold_docs_without_text_key_reads_text(nlp, tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    docs = read_gold_docs(
        tmp_path / name, nlp, ReaderOptions(text_key="body", format="txt", skip=1)
    )
    assert [doc.text for doc in docs] == expected


def test_options_file_resolves_ambiguity(read, nlp, tmp_path):
    with pytest.raises(WeakError, match=r'--label-key.*"label_key".*a\.csv\.options\.json'):
        read("a.csv", "text,label,gold\nHello,POS,NEG")
    (options_path := tmp_path / "a.csv.options.json").write_text('{"label_key": "gold"}')
    assert [doc.cats for doc in read_gold_docs(tmp_path, nlp, ReaderOptions())] == [{"NEG": 1}]
    assert [doc.cats for doc in read_docs(tmp_path, nlp, label_key="none")] == [{}]
    for content in ('{"label": "gold"}', '{"offsets": "bytes"}', '{"label_key": 4}', "[]"):
        options_path.write_text(content)
        with pytest.raises(WeakError, match=r"a\.csv\.options\.json: "):
            list(read_docs(tmp_path, nlp))
