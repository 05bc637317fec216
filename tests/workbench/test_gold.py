"""Saving gold through the server's endpoints."""

import base64
import csv
import io
import json
from pathlib import Path

import pytest
from served import FILES, TEXTS, read_records, write_class_project, write_project

from spacy_weak import read_docs
from spacy_weak.tokens.doc_utils import hash_text
from spacy_weak.tokens.gold import read_gold
from spacy_weak.workbench.editors.text_files import TextFile

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


def save_spans(served, text, spans, annotated_range=(0, 0), split="train", version=None):
    (doc,) = served.list_documents(key=hash_text(text))
    version = doc["version"] if version is None else version
    spans = [{"start": start, "end": end, "label": label} for start, end, label in spans]
    bounds = {"start": annotated_range[0], "end": annotated_range[1]}
    parameters = {"spans": spans, "annotated_range": bounds, "split": split, "version": version}
    return served.call_api("save_spans", key=doc["key"], **parameters)["edits"]


@pytest.mark.slow
def test_save_spans_partial_edit_leaves_other_tokens_missing(served, nlp):
    first = save_spans(served, TEXTS[5], [[4, 6, "PER"], [2, 3, "!LOC"]])
    (doc,) = read_docs("gold.jsonl", nlp)
    assert read_gold(doc).to_votes(len(doc)) == [(0, 4, "<unknown>"), (2, 3, "!LOC"), (4, 6, "PER")]
    assert not served.wait_until_idle()["error"]
    second = save_spans(served, TEXTS[5], [[4, 6, "PER"], [2, 3, "!LOC"]], annotated_range=(0, 6))
    spans = [{"start": 49, "end": 58, "label": "PER", "text": "Ada Quill"}]
    assert read_records("gold.jsonl") == [{"id": 5, "text": TEXTS[5], "spans": spans}]
    served.call_api("undo_save", edits=second)
    assert "uncertain" in read_records("gold.jsonl")[0]
    served.call_api("undo_save", edits=first)
    assert Path("gold.jsonl").read_text() == ""
    for spans in ([[0, 99, "PER"]], [[0, 1, "NOPE"]]):
        with pytest.raises(ValueError, match="out of range|The label is 'NOPE'"):
            save_spans(served, TEXTS[5], spans)


def test_save_spans_existing_record_keeps_file_line_and_other_keys(served):
    edits = save_spans(served, "Bo left Quito.", [[0, 1, "PER"]], split="train")
    spans = [{"start": 0, "end": 2, "label": "PER", "text": "Bo"}]
    assert read_records("dev.jsonl") == [{"text": "Bo left Quito.", "by": 1, "spans": spans}]
    served.wait_until_idle()
    assert served.call_api("get_summary")["summary"]["gold"]["model"]["entity"]["f1"] == 1
    served.call_api("undo_save", edits=edits)
    assert Path("dev.jsonl").read_text() == FILES["dev.jsonl"]
    assert not read_records("gold.jsonl")


def test_save_spans_after_external_edit_raises(served):
    edits = save_spans(served, TEXTS[1], [[0, 2, "PER"]], (0, 6))
    (view,) = served.list_documents(key=hash_text(TEXTS[1]))
    Path("gold.jsonl").write_text(external_line := json.dumps({"text": TEXTS[1], "spans": []}))
    with pytest.raises(ValueError, match="changed in another tab"):
        save_spans(served, TEXTS[1], [[4, 5, "LOC"]], version=view["version"])
    with pytest.raises(ValueError, match="since changed"):
        served.call_api("undo_save", edits=edits)
    save_spans(served, TEXTS[0], [], (0, 8))
    assert Path("gold.jsonl").read_text().startswith(external_line + "\n{")


def test_get_queue_excludes_gold_and_sorts_dev_by_hash(served):
    def get_queue(split):
        return [x["key"] for x in served.call_api("get_queue", split=split, skipped=[], size=20)]

    assert get_queue("dev") == sorted(map(hash_text, TEXTS)) == sorted(get_queue("train"))
    save_spans(served, TEXTS[0], [], (0, 8), "dev")
    save_spans(served, TEXTS[1], [], (0, 6), "train")
    assert get_queue("dev") == sorted(map(hash_text, TEXTS[2:])) == sorted(get_queue("train"))
    assert (len(read_records("dev.jsonl")), len(read_records("gold.jsonl"))) == (2, 1)


def test_save_spans_conll_raises_and_unset_variable_uses_default_path(serve, tmp_path):
    write_project(tmp_path, **{"dev.conll": "Bo B-PER\nleft O\n"})
    served = serve(dev="dev.conll", gold="")
    with pytest.raises(ValueError, match="Put it in a directory"):
        save_spans(served, TEXTS[0], [], split="dev")
    with pytest.raises(ValueError, match="dev.conll, line 1"):
        save_spans(served, "Bo left", [])
    save_spans(served, TEXTS[0], [[0, 2, "PER"]])
    assert len(read_records("assets/gold.jsonl")) == 1
    assert served.call_api("get_gold_files")["train"]["unset_variable"] == "gold"


@pytest.mark.slow
def test_spreadsheet_export_and_import_round_trip(weak, serve):
    weak("init . --task classifier")
    texts = ['=HYPERLINK("x")', "+1 refund", " @me, late\nparcel", "'-quoted", "3/4", "plain"]
    Path("assets/texts.jsonl").write_text("".join(json.dumps({"text": x}) + "\n" for x in texts))
    served = serve(gold="gold.jsonl")

    def import_rows(rows, **dialect):
        csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
        content = base64.b64encode(stream.getvalue().encode()).decode()
        return served.call_api("import_classes", split="train", name="mine.csv", content=content)

    header, *rows = csv.reader(io.StringIO(served.call_api("export_classes", split="train")[1:]))
    assert sorted(row[0] for row in rows) == sorted(["'" + x for x in texts[:4]] + texts[4:])
    assert [row[2] for row in rows if "refund" in row[0]] == ["BILLING"]
    filled = [[x.replace("3/4", "04-Mar"), "billing", *rest] for x, _, *rest in rows]
    with pytest.raises(ValueError, match="mine.csv, line 2: 'BILING' is no label"):
        import_rows([header, ["x", "BILING"], *filled])
    assert not Path("gold.jsonl").exists()
    assert len(import_rows([header, *filled], delimiter=";")["edits"]) == 6
    assert {x["text"]: x["label"] for x in read_records("gold.jsonl")} == dict.fromkeys(
        texts, "BILLING"
    )
    again = [header[:2], ["'+1 refund", "ACCOUNT"], ["plain", "BILLING"], ["new", "DELIVERY"]]
    result = import_rows(again)
    assert (result["row_count"], len(result["edits"])) == (3, 2)
    served.wait_until_idle()
    assert served.call_api("get_summary")["project"]["train_count"] == 7
    served.call_api("undo_save", edits=result["edits"])
    assert [x["label"] for x in read_records("gold.jsonl")] == ["BILLING"] * 6


@pytest.mark.slow
def test_save_spans_duplicate_records_are_overridden(served):
    lines = FILES["dev.jsonl"] * 2 + '{"text": "Bo left Quito.", "spans": []}\n'
    served.apply_external_edit(lambda: Path("dev.jsonl").write_text(lines))
    gold = served.call_api("get_summary")["summary"]["gold"]
    assert (gold["docs"], gold["labels"]) == (1, 2)
    save_spans(served, "Bo left Quito.", [[0, 1, "PER"]])
    served.wait_until_idle()
    assert served.call_api("get_summary")["summary"]["gold"]["labels"] == 1
    assert Path("dev.jsonl").read_text().startswith(lines)
    served.apply_external_edit(lambda: Path("gold.jsonl").write_text(FILES["dev.jsonl"]))
    summary = served.call_api("get_summary")["summary"]
    assert (summary["gold"], summary["gold_excluded"]) == (None, 1)


def test_save_spans_keeps_fields_of_unchanged_and_relabelled_spans(served):
    spans = [
        {"start": 0, "end": 2, "label": "PER", "kb_id": "Q1", "comment": "sure"},
        {"start": 9, "end": 13, "label": "PER", "kb_id": "Q2"},  # cuts a token
    ]
    Path("dev.jsonl").write_text(json.dumps({"text": "Bo left Quito.", "spans": spans}))
    served.wait_until_idle(lambda status: status["version"] > 1)
    save_spans(served, "Bo left Quito.", [[0, 1, "PER"], [1, 2, "DATE"], [2, 3, "LOC"]])
    assert read_records("dev.jsonl")[0]["spans"] == [
        spans[0] | {"text": "Bo"},
        {"start": 3, "end": 7, "text": "left", "label": "DATE"},
        {"start": 8, "end": 13, "text": "Quito", "label": "LOC", "kb_id": "Q2"},
    ]


def test_undo_save_after_restart_reverts_and_rejects_other_records(served, serve):
    edits = save_spans(served, TEXTS[1], [[0, 2, "PER"]])
    served.stop()
    restarted = serve()
    with pytest.raises(ValueError, match="must be a record of the text"):
        restarted.call_api("undo_save", edits=[edits[0] | {"old": FILES["dev.jsonl"].strip()}])
    restarted.call_api("undo_save", edits=edits)
    assert Path("gold.jsonl").read_text() == ""


def test_import_classes_rows_of_both_splits_are_saved_all_or_none(serve, tmp_path, monkeypatch):
    texts = write_class_project(tmp_path)
    served = serve()

    def import_table(table):
        content = base64.b64encode(table.encode()).decode()
        return served.call_api("import_classes", split="train", name="a.csv", content=content)

    lines = [served.call_api("export_classes", split=x).splitlines() for x in ("train", "dev")]
    rows = [next(x for x in table if text in x) for table, text in zip(lines, texts, strict=False)]
    table = "\n".join([lines[0][0], *rows])
    with pytest.raises(ValueError, match="a.csv, line 2: `suggested` was edited"):
        import_table(table.replace('"","BILLING"', '"","OTHER"'))
    table = table.replace('","","', '","OTHER","')
    save_file = TextFile.save

    def save_unless_dev(file):
        if file.path.name == "dev.jsonl":
            raise OSError("No space left on device")
        save_file(file)

    with monkeypatch.context() as patch, pytest.raises(ValueError, match="No space"):
        patch.setattr(TextFile, "save", save_unless_dev)
        import_table(table)
    assert read_records("gold.jsonl") == []
    import_table(table)
    assert [x["text"] for x in read_records("gold.jsonl") + read_records("dev.jsonl")] == texts[:2]


def test_save_classes_toggled_label_leaves_other_labels_unknown(serve, tmp_path):
    key = hash_text(write_class_project(tmp_path, multilabel=True)[0])
    served = serve()
    parameters = {"key": key, "split": "train", "classes": ["BILLING", "OTHER"]}
    result = served.call_api("save_classes", version="", toggled_label="OTHER", **parameters)
    assert read_records("gold.jsonl")[0]["cats"] == {"OTHER": 1}
    assert served.call_api("get_gold_files")["train"]["unfinished_count"] == 1
    served.call_api("save_classes", version=result["version"], **parameters)
    assert served.call_api("get_gold_files")["train"]["count"] == 1
