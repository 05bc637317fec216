"""The workbench edits and extends a JSON Lines file that an annotation tool wrote."""

import json

import pytest

from spacy_weak import read_docs
from spacy_weak.corpus.readers import ReaderOptions
from spacy_weak.tokens.gold import read_gold
from spacy_weak.workbench.editors.gold_files import GoldEdit, GoldFiles

TEXT = "Ada left Oslo"
REGION = {"start": 0, "end": 3, "labels": ["PER"]}


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "text": TEXT, "label": [[0, 3, "PER"]], "Comments": []},
        {"tokenized_text": TEXT.split(), "ner": [[0, 0, "PER"]]},
        {"text": TEXT, "id": 1, "names": [REGION], "annotator": 1, "annotation_id": 7},
        {"data": {"text": TEXT}, "annotations": [{"result": [{"value": REGION}]}]},
        {"text": TEXT, "spans": [[0, 3, "PER"]], "answer": "accept"},
    ],
)
def test_save_beside_tool_records_reads_back(nlp, tmp_path, record):
    path = tmp_path / "gold.jsonl"
    line = json.dumps(record)
    path.write_text(f"{line}\n{line.replace('Ada', 'Eve')}\n")
    (tmp_path / "new.jsonl").write_text(
        json.dumps({"text": TEXT, "spans": [[9, 13, "LOC"]]})
        + "\n"
        + json.dumps({"text": "Bo ran", "spans": [[0, 2, "PER"]]})
    )
    edits = [
        GoldEdit(doc, read_gold(doc), "train") for doc in read_docs(tmp_path / "new.jsonl", nlp)
    ]
    files = GoldFiles({"train": path}, ReaderOptions(), nlp, {}, ())
    files.save_edits(edits)
    entities = [[ent.text for ent in doc.ents] for doc in read_docs(path, nlp)]
    assert entities == [["Oslo"], ["Eve"], ["Bo"]]
