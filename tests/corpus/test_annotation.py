"""Annotation is read correctly or raises an error, and is never dropped."""

import csv
import io
import json
import random

import pytest

from spacy_weak import WeakError
from spacy_weak.tokens.gold import read_gold

TEXT = "Ada left Oslo"
ADA, OSLO = {"start": 0, "end": 3, "label": "PER"}, {"start": 9, "end": 13, "label": "LOC"}
REGION = {"start": 9, "end": 13, "text": "Oslo", "labels": ["LOC"]}
ROW = {"annotator": 1, "annotation_id": 7, "lead_time": 2.5}


def format_gold(doc):
    """Format spans, ? for missing tokens, classes, and "only" if the classes are exhaustive."""
    gold = read_gold(doc)
    parts = [
        f"{doc[a:b].text}/{label.replace('<unknown>', '?')}"
        for a, b, label in (gold.to_votes(len(doc)) if gold.spans is not None else ())
    ]
    parts += ["no spans"] * (gold.spans == [] and not gold.missing and not gold.incorrect)
    parts += [f"{name}={value:g}" for name, value in sorted(gold.cats.items())]
    assert doc.cats == gold.cats
    assert {(x.start, x.end, x.label_) for x in doc.ents} <= {*(gold.spans or ())}
    return ", ".join(parts + ["only"] * gold.is_exhaustive)


def make_result(control_type, name="control", **value):
    return {"from_name": name, "to_name": "text", "type": control_type, "value": value}


def make_task(*results, key="annotations", **data):
    return {"id": 1, "data": {"text": TEXT, **data}, key: [{"result": list(results)}]}


def make_csv(*rows):
    writer = csv.DictWriter(file := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "record, expected",
    [
        ({"entities": [{"label": "LOC", "start_offset": 9, "end_offset": 13}]}, "Oslo/LOC"),
        ({"cats": ["TRIP"], "entities": [[9, 13, "LOC"]]}, "Oslo/LOC, TRIP=1, only"),
        ({"text": None, "data": TEXT, "label": [[9, 13, "LOC"]]}, "Oslo/LOC"),
        ({"entities": {"LOC": ["Oslo"], "ORG": []}}, "Oslo/LOC"),
        ({"entities": [{"text": "Oslo", "label": "LOC"}]}, "Oslo/LOC"),
        ({"annotation": {"entities": [[9, 13, "LOC"]]}}, "Oslo/LOC"),
        ({"spans": {"sc": [OSLO]}}, "Oslo/LOC"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["B-PER", "O", "-"]}, "Ada/PER, Oslo/?"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["PER", "O", "O"]}, "Ada/PER"),
        ({"text": " Ada  left", "words": ["Ada", "left"], "ner_tags": ["O", "B-X"]}, "left/X"),
        ({"labels": ["O", "O", "B-LOC"]}, "Oslo/LOC"),
        ({"labels": ["e-mail", "s-curve"]}, "e-mail=1, s-curve=1, only"),
        ({"labels": [{"name": "bug", "color": "red"}]}, "bug=1, only"),
        ({"label": [2, 7]}, "2=1, 7=1, only"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["B-X", "M-X", "E-X"]}, "Ada left Oslo/X"),
        ({"labels": ["B", "I", "B"]}, "Ada left/ENTITY, Oslo/ENTITY"),
        ({"spans": [{"text": "Ada", "is_entity": False, "label": "==NONE=="}]}, "no spans"),
        ({"spans": [{**ADA, "is_entity": "false"}, {**OSLO, "is_entity": True}]}, "Oslo/LOC"),
        ({"label": 1.0}, "1=1, only"),
        ({"label": float("nan")}, ""),
        ({"label": []}, "no spans, only"),
        ({"accept": []}, "only"),
        ({"cats": {"A": 1, "B": 0, "C": None}}, "A=1, B=0"),
        (
            {
                "text": "Oslo and Oslo Bank, Oslovia",
                "ents": {"LOC": ["Oslo"], "ORG": ["Oslo Bank"]},
            },
            "Oslo/LOC, Oslo Bank/ORG",
        ),
    ],
)
def test_plain_record_yields_gold(read, record, expected):
    assert format_gold(read("a.jsonl", [{"text": TEXT, **record}])[0]) == expected


@pytest.mark.parametrize(
    "record, expected",
    [
        ({"label": "DOCS", "answer": "reject"}, "DOCS=0"),
        ({"label": "DOCS", "answer": "accept"}, "DOCS=1"),
        ({"label": "DOCS", "spans": [ADA], "_view_id": "classification"}, "DOCS=1"),
        ({"label": "DOCS", "answer": "ignore"}, ""),
        ({"accept": [], "options": [{"id": "A"}, {"id": "B"}]}, "A=0, B=0"),
        ({"accept": ["B"], "options": [{"id": "A"}, {"id": "B"}]}, "A=0, B=1"),
        ({"accept": []}, "only"),
        ({"spans": [ADA], "_view_id": "ner"}, "Ada/PER, left Oslo/?"),
        ({"spans": [{**ADA, "source": "en_core_web_sm"}]}, "Ada/PER, left Oslo/?"),
        ({"spans": [ADA], "_view_id": "review", "view_id": "ner"}, "Ada/PER, left Oslo/?"),
        ({"spans": [ADA], "_view_id": "ner", "no_missing": True}, "Ada/PER"),
        ({"spans": [ADA], "_view_id": "ner", "answer": "reject"}, "Ada/!PER, Ada left Oslo/?"),
        ({"spans": [ADA], "_view_id": "ner_manual"}, "Ada/PER"),
        ({"spans": [ADA], "_view_id": "ner_manual", "answer": "reject"}, ""),
        ({"spans": [ADA, OSLO], "answer": "reject"}, ""),
        ({"spans": [ADA, {**OSLO, "answer": "reject"}]}, "Ada/PER, left Oslo/?, Oslo/!LOC"),
        ({"_view_id": "ner_manual"}, "no spans"),
        ({"_view_id": "text"}, ""),
    ],
)
def test_prodigy_answer_covers_only_the_question(read, record, expected):
    assert (
        format_gold(read("a.jsonl", [{"text": TEXT, "answer": "accept", **record}])[0]) == expected
    )


@pytest.mark.parametrize(
    "record, expected",
    [
        (make_task(make_result("labels", **REGION), key="completions"), "Oslo/LOC"),
        (make_task(make_result("choices", choices=["POS"]), label="NEG"), "POS=1, only"),
        (
            make_task(make_result("labels", **REGION), make_result("textarea", text=["odd"])),
            "Oslo/LOC",
        ),
        (make_task(), "no spans, only"),
        ({**make_task(label="NEG"), "annotations": []}, ""),
        ({**make_task(), "annotations": [{"result": [], "was_cancelled": True}]}, ""),
        ({"data": {"text": TEXT, "label": "NEG"}}, "NEG=1, only"),
        ({"text": TEXT, "label": [REGION]}, "Oslo/LOC"),
        ({"text": TEXT, "id": 1, "places": [REGION], **ROW}, "Oslo/LOC"),
        ({"text": TEXT, "label": "NEG", "id": 1, "mood": "POS", **ROW}, "POS=1, only"),
        ({"text": TEXT, "id": 1, "topic": {"choices": ["A", "B"]}, **ROW}, "A=1, B=1, only"),
        ({"text": TEXT, "ner": [REGION], "id": 1, **ROW}, "Oslo/LOC"),
        ({"text": TEXT, "label": "POS", "id": 1, **ROW}, "POS=1, only"),
        ({"text": TEXT, "id": 1, "ner": [REGION], "comment": "not sure", **ROW}, "Oslo/LOC"),
        ({"text": TEXT, "id": 1, "mood": "POS", "comment": "not sure", **ROW}, "POS=1, only"),
        ({"id": 1, "text": TEXT, "source": "news", **ROW}, "no spans, only"),
        ({"text": TEXT, "topic": "news", "id": 1, "ner": [REGION], **ROW}, "Oslo/LOC"),
        ({"text": TEXT, "year": 1999, "id": 1, **ROW}, "no spans, only"),
        ({"text": TEXT, "id": 1, **ROW, "annotation_id": None}, ""),
    ],
)
def test_label_studio_record_yields_gold(read, record, expected):
    assert format_gold(read("a.json", json.dumps([record]))[0]) == expected


def test_label_studio_ground_truth_overrides_last_annotation(read):
    entries = [
        {"result": [make_result("choices", choices=[x])], "ground_truth": x == "B"} for x in "ABC"
    ]
    assert read("a.jsonl", [{**make_task(), "annotations": entries}])[0].cats == {"B": 1}


@pytest.mark.parametrize(
    "row, expected",
    [
        ({"label": json.dumps([REGION])}, "Oslo/LOC"),
        ({**ROW, "ner": json.dumps([REGION]), "source": "news"}, "Oslo/LOC"),
        ({**ROW, "id": 1, "sentiment": "POS"}, "POS=1, only"),
        ({**ROW, "label": ""}, "no spans, only"),
        ({"entities": str([(9, 13, "LOC")])}, "Oslo/LOC"),
        ({"labels": str(["A", "B"])}, "A=1, B=1, only"),
        ({"id": 1, "label": "FOOD#QUALITY"}, "FOOD#QUALITY=1, only"),
        ({"label": "FOOD#QUALITY"}, "FOOD#QUALITY=1, only"),
        ({**ROW, "ner": json.dumps([REGION]), "sentiment": "POS"}, "Oslo/LOC, POS=1, only"),
        ({"label": "POS", "gold": "POS"}, "POS=1, only"),
        ({"id": 1, "Comments": "", "label": "damage#delivery"}, "damage=1, delivery=1, only"),
        ({"id": 1, "Comments": "", "label": "C##Java"}, "C#=1, Java=1, only"),
        ({"label": "Arts, Culture"}, "Arts, Culture=1, only"),
        ({"label": "[bug]"}, "[bug]=1, only"),
        ({"label": ""}, ""),
    ],
)
def test_csv_row_yields_gold(read, row, expected):
    assert format_gold(read("a.csv", make_csv({**row, "text": TEXT}))[0]) == expected


@pytest.mark.parametrize("cell", ["a|b", "a;b", "a,b"])
def test_csv_cell_with_separator_raises(read, cell):
    content = make_csv({"text": TEXT, "label": cell})
    with pytest.raises(WeakError, match=r"a\.csv, line 2: 'label'.*one class or several"):
        read("a.csv", content)
    assert read("a.csv", content, label_key="label")[0].cats == {cell: 1}


@pytest.mark.parametrize(
    "record, key",
    [
        ({"entities": ["Oslo"]}, "entities"),
        ({"entities": "Oslo"}, "entities"),
        ({"entities": {"LOC": ["Bergen"]}}, "entities"),
        ({"entities": [["Oslo", "LOC"]]}, "entities"),
        ({"spans": [{"token_start": 2, "token_end": 2, "label": "LOC"}]}, "spans"),
        ({"label": {"LOC": {"Oslo": [[9, 12]]}}}, "label"),
        ({"label": '[{"start": 9'}, "label"),
        ({"labels": [0, 1, 0]}, "labels"),
        ({"labels": ["O", "B-LOC"]}, "labels"),
        ({"cats": {"A": 7}}, "cats"),
        ({"tokens": ["Ada", "left", "Oslo"], "ner_tags": [1, 0, 5]}, "ner_tags"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["NNP", "VBD", "NNP"]}, "tags"),
        ({"annotations": [{"label": 3, "start_offset": 9, "end_offset": 13}]}, "annotations"),
        ({"places": [OSLO]}, "places"),
        ({"votes": {"llm": [{"where": 3}]}}, "votes.llm"),
        (
            make_task(make_result("hypertextlabels", start="/p", end="/p", hypertextlabels=["A"])),
            "control",
        ),
        (make_task(make_result("taxonomy", taxonomy=[["A", "B"]])), "control"),
        (make_task(make_result("choices", start=9, end=13, choices=["POS"])), "control"),
        (make_task(make_result("rating", rating=3)), "control"),
        ({"id": 1, "kind": [{"taxonomy": [["A"]]}], **ROW}, "kind"),
        ({"id": 1, "mood": "POS", "topic": "TRIP", **ROW}, "mood"),
        ({"id": 1, "ner": [REGION], "extra": "see line two", **ROW}, "extra"),
        ({"id": 1, "summary": "Ada is gone", **ROW}, "summary"),
        ({"label": [0, 1]}, "label"),
        ({"label": [0.2, 0.8]}, "label"),
        ({"label": [True, False]}, "label"),
        ({"label": "POS", "gold": "NEG"}, "gold"),
        ({"label": "POS", "cats": {"POS": 0, "NEG": 1}}, "label"),
        ({"spans": [ADA], "gold": [OSLO]}, "gold"),
        ({"tags": ["B-ORG", "O", "I-ORG|B-LOC"]}, "tags"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["PER-B", "O", "O"]}, "tags"),
        ({"tokens": ["Ada", "left", "Oslo"], "tags": ["B-PER", "X", "O"]}, "tags"),
        ({"text": "Ada met Ada", "ents": {"PER": ["Ada"], "LOC": ["Ada"]}}, "ents"),
    ],
)
def test_invalid_annotation_raises_unless_label_key_is_none(read, record, key):
    record = record if "data" in record else {"text": TEXT, **record}
    with pytest.raises(WeakError, match=rf"a\.jsonl, line 1.*'{key}'.*--label-key"):
        read("a.jsonl", [record])
    (doc,) = read("a.jsonl", [record], label_key="none")
    assert (doc.text, format_gold(doc)) == (record.get("text", TEXT), "")
    assert doc.user_data["meta"]


def test_label_key_selects_gold(read):
    record = {"text": TEXT, "Mood": "POS", "label": "x", "entities": ["Oslo"]}
    assert format_gold(read("a.jsonl", [record], label_key="mood")[0]) == "POS=1, only"
    both = make_task(
        make_result("labels", "ner", **REGION),
        make_result("choices", start=9, end=13, choices=["A"]),
    )
    assert format_gold(read("a.jsonl", [both], label_key="ner")[0]) == "Oslo/LOC"
    for incorrect in (record, both):
        with pytest.raises(WeakError, match="no gold under 'nre'"):
            read("a.jsonl", [incorrect], label_key="nre")


@pytest.mark.parametrize(
    "record, message",
    [
        ({"spans": [ADA, {**ADA, "answer": "reject"}]}, "both PER and not PER"),
        ({"tokens": ["Ada", "left", "Oslo"], "spans": [[0, 1, "PER"]]}, "If they count tokens"),
        ({"tokens": ["ada", "left"], "tags": ["B-PER", "O"]}, "don't spell the text"),
        ({"votes": {"gold": []}}, "Rename it"),
    ],
)
def test_inconsistent_record_raises(read, record, message):
    with pytest.raises(WeakError, match=message):
        read("a.jsonl", [{"text": TEXT, **record}])


@pytest.mark.parametrize("spelling", ["good", "Good.", "\uff27ood"])
def test_label_with_two_spellings_raises(read, spelling):
    with pytest.raises(WeakError, match=r"line 3: the label .* was spelt 'Good'"):
        read("a.csv", f"text,label\na,Good\nb,{spelling}")


def test_csv_text_with_offsets_is_not_stripped(read):
    docs = read("a.tsv", '```\ntext\tlabel\n Bo \tA\n  Bo ran\t[[2, 4, "PER"]]\n```')
    assert [(doc.text, format_gold(doc)) for doc in docs] == [
        ("Bo", "A=1, only"),
        ("  Bo ran", "Bo/PER"),
    ]


def test_utf16_offsets_are_converted(read):
    record = {"text": "😀😀 Ada left Oslo today", "label": [[5, 8, "PER"], [14, 18, "LOC"]]}
    assert format_gold(read("a.jsonl", [record])[0]) == "Ada/PER, Oslo/LOC"
    record = make_task(
        make_result("labels", **REGION | {"start": 11, "end": 15}),
        text="🎉" * 5 + " Oslo wins again",
    )
    assert format_gold(read("a.jsonl", [record])[0]) == "Oslo/LOC"
    del record["annotations"][0]["result"][0]["value"]["text"]
    with pytest.raises(WeakError, match=r"'wins' if .* 'Oslo' if .*--offsets utf-16"):
        read("a.jsonl", [record])
    assert format_gold(read("a.jsonl", [record], offsets="utf-16")[0]) == "Oslo/LOC"
    assert format_gold(read("a.jsonl", [record], offsets="characters")[0]) == "wins/LOC"


@pytest.mark.parametrize("encoding, size", [("utf-16-le", 2), ("utf-32-le", 4)])
def test_offsets_in_either_unit_resolve_or_raise(read, encoding, size):
    rng, correct_count = random.Random(0), 0
    for _ in range(200):
        words = rng.choices(["😀", "😀", "a", "to", "Ada", "Oslo", "today"], k=8)
        index = rng.randrange(1, 8)
        start = len(" ".join(words[:index]).encode(encoding)) // size + 1
        span = [start, start + len(words[index].encode(encoding)) // size, "X"]
        try:
            (doc,) = read("a.jsonl", [{"text": " ".join(words), "label": [span]}])
        except WeakError as error:
            assert "--offsets" in str(error)
        else:
            assert read_gold(doc).spans == [(index, index + 1, "X")]
            correct_count += 1
    assert correct_count > 150


@pytest.mark.parametrize(
    "content, texts",
    [
        ("1 Kiel B-LOC O\n2 liegt O O", 1),
        ("#\thttp://example.org\t[2009]\n1\tKiel\tB-LOC\tB-ORG\n2\tliegt\tO\tO\t\n", 1),
        ("# text = Kiel B-52\n1\tKiel\tB-LOC\t-\tann\n2\tliegt\tO\t-\t-\n", 1),
        ("1 Kiel NE B-NP B-LOC\n2 liegt V B-VP O", 1),
        ("Kiel NE B-NP B-LOC\nliegt V B-VP O", 1),
        ("Kiel B-LOC O\nliegt O O", 1),
        ("Kiel B-LOC\n  O\nliegt O", 1),
        ("Kiel\tB-LOC\n \tO\nliegt\tO", 1),
        ("Kiel NE B-LOC\n\u00a0 SP O\nliegt V O", 1),
        ("Kiel|NE|B-LOC liegt|V|O\n" * 2, 2),
        ("Kiel|B-LOC\nliegt|O\n\n" * 2, 2),
        ("-DOCSTART- -X- O\n" + "Kiel -X- _ B-LOC\nliegt -X- _ O\n\n" * 3, 3),
    ],
)
def test_conll_variant_yields_gold(read, content, texts):
    actual = [(doc.text, format_gold(doc)) for doc in read("a.iob2", content)]
    assert actual == [("Kiel liegt", "Kiel/LOC")] * texts


def test_conll_column_is_selected_and_validated(read):
    content = "1 Kiel B-ORG B-LOC\n2 siegt O O\n3 heute O O"
    assert format_gold(read("a.conll", content, label_key="4")[0]) == "Kiel/LOC"
    with pytest.raises(WeakError, match="line 1: expected a word and then a tag"):
        read("a.conll", content.replace("B-ORG", "ORG"))
    with pytest.raises(WeakError, match="line 1: expected 2 columns"):
        read("a.conll", "New York B-LOC\nis O\nbig O")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    "name, content",
    [
        ("a.txt", "Tromsø"),
        ("a.csv", "text\nTromsø"),
        ("a.json", '["Tromsø"]'),
        ("a.iob", "Tromsø O"),
    ],
)
def test_encoding_option_decodes_file(read, name, content, encoding):
    assert read(name, content.encode(encoding), encoding=encoding)[0].text == "Tromsø"
    with pytest.raises(WeakError, match=r"not UTF-8.*--encoding"):
        read(name, content.encode(encoding))


def test_utf16_without_bom_raises(read):
    with pytest.raises(WeakError, match=r"not UTF-8.*utf-16-le"):
        read("a.txt", "Oslo".encode("utf-16-le"))
    with pytest.raises(WeakError, match="no encoding 'klingon'"):
        read("a.txt", "Oslo", encoding="klingon")


def test_csv_crlf_in_cell_is_preserved(read):
    content = b'text,%b\r\n"Hi\r\nall\r\n\r\n\r\nAda met Bo there","[[13, 16, ""PER""]]"\r\n'
    for key in (b"spans", b"label"):
        (doc,) = read("a.csv", content % key)
        assert (doc.text, format_gold(doc)) == ("Hi\r\nall\r\n\r\n\r\nAda met Bo there", "Ada/PER")


@pytest.mark.parametrize("prefix, shift", [("", 0), ("😀😀😀 ", 4), ("😀😀😀 ", 7)])
def test_doccano_crlf_counted_once_is_converted(read, prefix, shift):
    text = prefix + "Memo\r\nFrom the desk\r\nWe saw Acme Hotels in Oslo today"
    spans = [[26 + shift, 37 + shift, "ORG"], [41 + shift, 45 + shift, "LOC"]]
    (doc,) = read("a.jsonl", [{"id": 1, "text": text, "label": spans}])
    assert format_gold(doc) == "Acme Hotels/ORG, Oslo/LOC"


def test_doccano_crlf_with_two_fitting_units_raises(read):
    records = [{"id": 1, "text": "Hi\r\nall\r\n\r\n\r\nAda met Bo", "label": [[13, 16, "X"]]}]
    with pytest.raises(WeakError, match=r"'Ada' if .*'met' if .*--offsets characters-lf"):
        read("a.jsonl", records)
    assert format_gold(read("a.jsonl", records, offsets="characters-lf")[0]) == "met/X"


@pytest.mark.parametrize("options", [{}, {"text_key": "tokenized_text"}])
def test_gliner_end_is_inclusive(read, options):
    words = ["Ada", "Quill", "left", "New", "York"]
    records = [
        {"tokenized_text": words, "ner": [[0, 1, "PER"], [3, 4, "LOC"]]},
        {"tokenized_text": ["Bo"], "ner": [[0, 0, "PER"]], "label": ["PER", "LOC"]},
    ]
    docs = read("a.json", json.dumps(records), **options)
    assert list(map(format_gold, docs)) == ["Ada Quill/PER, New York/LOC", "Bo/PER"]


def test_tool_option_overrides_detection(read):
    records = [{"tokens": ["Ada", "left"], "ner": [[0, 0, "PER"]]}]
    with pytest.raises(WeakError, match="--tool gliner"):
        read("a.jsonl", records)
    assert format_gold(read("a.jsonl", records, tool="gliner")[0]) == "Ada/PER"
    content = "id,text,label\n1,a,late\n2,b,broken\n3,c,broken#late"
    with pytest.raises(WeakError, match="--tool doccano"):
        read("a.csv", content)
    assert list(read("a.csv", content, tool="doccano")[2].cats) == ["broken", "late"]
    assert list(read("a.csv", content, tool="plain")[2].cats) == ["broken#late"]


def make_doccano_records(*labels):
    return [{"id": i, "text": TEXT, "label": x, "Comments": []} for i, x in enumerate(labels)]


def test_doccano_mostly_empty_labels_raise(read):
    records = make_doccano_records([[0, 3, "PER"]], [], [], [], [])
    records += [{"text": TEXT, "spans": []}, {"text": TEXT, "spans": [ADA], "answer": "ignore"}]
    with pytest.raises(WeakError, match=r"4 of 7 .*ambiguous.*--empty-labels missing"):
        read("a.jsonl", records)
    for empty_labels, expected in [("missing", ""), ("negative", "no spans, only")]:
        docs = read("a.jsonl", records, empty_labels=empty_labels)
        assert list(map(format_gold, docs)) == ["Ada/PER", *[expected] * 4, "no spans", ""]


def test_doccano_few_empty_labels_warn(read):
    with pytest.warns(UserWarning, match="1 of 3 .*--empty-labels"):
        docs = read("a.jsonl", make_doccano_records(["A"], ["B"], []))
    assert format_gold(docs[2]) == "no spans, only"


def test_label_studio_controls_are_detected_from_all_rows(read):
    rows = [
        {**ROW, "text": TEXT, "ner": json.dumps([REGION]), "tone": "A", "desk": "x"},
        {**ROW, "text": TEXT, "ner": "", "tone": '{"choices": ["A", "B"]}', "desk": "y"},
        {**ROW, "text": TEXT, "ner": "", "tone": "", "desk": "x", "annotation_id": ""},
    ]
    docs = read("a.csv", make_csv(*rows))
    expected = ["Oslo/LOC, A=1, only", "no spans, A=1, B=1, only", ""]
    assert list(map(format_gold, docs)) == expected
    with pytest.raises(WeakError, match=r"'tone', 'desk' may hold .*--label-key"):
        read("a.csv", make_csv(rows[0]))


@pytest.mark.parametrize(
    "reference", ["/data/upload/1/ab-memo.txt", "/data/local-files/?d=a b.txt", "s3://bucket/a"]
)
def test_label_studio_file_reference_raises(read, reference):
    task = make_task(make_result("choices", choices=["POS"]), text=reference)
    for record in (task, {"text": reference, "id": 1, "mood": "POS", **ROW}):
        with pytest.raises(WeakError, match="the export lacks the texts"):
            read("a.json", json.dumps([record]))


def test_bare_tags_take_span_label(read):
    record = {"tokens": ["Knows", "deep", "learning", "SQL"], "tags_skill": ["O", "B", "I", "B"]}
    (doc,) = read("a.jsonl", [record], label_key="tags_skill", span_label="SKILL")
    (conll_doc,) = read("a.conll", "Knows O\ndeep B\nlearning I\nSQL B", span_label="SKILL")
    assert format_gold(doc) == format_gold(conll_doc) == "deep learning/SKILL, SQL/SKILL"


def test_conll_stacked_tag_raises(read):
    with pytest.raises(WeakError, match=r"line 1.*I-ORG\|B-LOC.*several tags"):
        read("a.conll", "Bank B-ORG\nOslo I-ORG|B-LOC\nfell O")


@pytest.mark.parametrize(
    "first, expected", [("PER", [(0, "PER"), (3, "LOC")]), ("==NONE==", [(3, "LOC")])]
)
def test_repeated_quotes_are_labelled_in_order(read, first, expected):
    spans = [{"text": "Jordan", "label": label} for label in (first, "LOC")]
    (doc,) = read("a.jsonl", [{"text": "Jordan flew to Jordan", "spans": spans}])
    assert [(start, label) for start, _, label in read_gold(doc).spans] == expected


def test_class_indices_of_varying_length_are_classes(read):
    docs = read("a.jsonl", [{"text": TEXT, "labels": x} for x in ([0, 1], [1])])
    assert [list(doc.cats) for doc in docs] == [["0", "1"], ["1"]]


def test_labels_are_normalized_to_nfc(read):
    nfc, nfd = "caf\u00e9", "cafe\u0301"
    records = [
        {"label": nfc, "spans": [[0, 3, nfd]]},
        {"label": nfd, "tags": [f"B-{nfd}", "O", "O"]},
        {"cats": {nfd: 1}, "entities": {nfd: ["Ada"]}},
    ]
    docs = read("a.jsonl", [{"text": TEXT, **record} for record in records])
    assert [([*doc.cats], doc.ents[0].label_) for doc in docs] == [([nfc], nfc)] * 3
