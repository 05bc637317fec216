"""Random saves, undos, imports and outside edits from two clients, against a reference model."""

import base64
import csv
import io
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest
from served import CLASS_LABELS, Client, read_records, write_class_project

from spacy_weak.tokens.doc_utils import hash_text

pytestmark = [pytest.mark.usefixtures("plain_tokenizer"), pytest.mark.slow]

PATHS = {"train": Path("gold.jsonl"), "dev": Path("dev.jsonl")}
STEP_COUNT = 200


class ExpectedRecord(NamedTuple):
    split: str
    label: str | None
    note: float | None  # a field that only outside edits write


class Tab(Client):
    """A client with the state of a browser tab, which may be outdated."""

    def __init__(self, url):
        super().__init__(url)
        self.views = {}  # version and label, by text
        self.undo_steps = []  # edits, with the records before and after them
        self.export = None  # split and rows

    def call_or_refuse(self, method, **parameters):
        """Return (is_acknowledged, response). Only a conflict is a valid refusal."""
        try:
            return True, self.call_api(method, **parameters)
        except ValueError as error:
            assert "changed" in str(error)
            return False, None


class Simulation:
    """Each step asserts whether it is acknowledged, and applies it to `expected` if so."""

    def __init__(self, url, texts, seed):
        self.tabs, self.texts, self.random = [Tab(url), Tab(url)], texts, random.Random(seed)
        self.expected = dict.fromkeys(texts)

    def get_label(self, text):
        return (record := self.expected[text]) and record.label

    def apply_labels(self, tab, edits, split, label_by_text):
        before = {text: self.expected[text] for text in label_by_text}
        for text, label in label_by_text.items():
            record = before[text] or ExpectedRecord(split, None, None)
            self.expected[text] = record._replace(label=label)
        tab.undo_steps.append((edits, before, {text: self.expected[text] for text in before}))

    def load_view(self, tab, text):
        tab.call_api("export_classes", split="dev")  # reads outside edits without a poll's delay
        view = tab.call_api("get_excerpt", key=hash_text(text), start=0)
        assert [span["label"] for span in view["gold"] or ()] == [
            *filter(None, [self.get_label(text)])
        ]
        tab.views[text] = view["version"], self.get_label(text)

    def send_save(self, tab, text, split, label):
        parameters = {"key": hash_text(text), "split": split, "version": tab.views[text][0]}
        return tab.call_or_refuse("save_classes", classes=[label], **parameters)

    def save_label(self, tab):
        text, split, label = map(self.random.choice, (self.texts, list(PATHS), CLASS_LABELS))
        if text not in tab.views or self.random.random() < 0.5:
            self.load_view(tab, text)
        is_saved, result = self.send_save(tab, text, split, label)
        assert is_saved == (tab.views[text][1] == self.get_label(text))
        if is_saved:
            self.apply_labels(tab, result["edits"], split, {text: label})
        return is_saved

    def save_concurrently(self, _):
        text = self.random.choice(self.texts)
        labels = [label for label in CLASS_LABELS if label != self.get_label(text)]
        for tab in self.tabs:
            self.load_view(tab, text)
        with ThreadPoolExecutor() as pool:
            outcomes = list(pool.map(self.send_save, self.tabs, [text] * 2, PATHS, labels))
        (winner,) = [index for index, (is_saved, _) in enumerate(outcomes) if is_saved]
        tab, edits = self.tabs[winner], outcomes[winner][1]["edits"]
        self.apply_labels(tab, edits, list(PATHS)[winner], {text: labels[winner]})
        return True

    def undo_save(self, tab):
        if not tab.undo_steps:
            return None
        edits, before, after = tab.undo_steps.pop()
        is_undone, _ = tab.call_or_refuse("undo_save", edits=edits)
        # The record's line is compared, whichever file it is in.
        current = {text: self.expected[text] for text in after}
        assert is_undone == all(x and x[1:] == after[text][1:] for text, x in current.items())
        if is_undone:
            for text, record in before.items():
                self.expected[text] = record and record._replace(split=current[text].split)
        return is_undone

    def import_csv(self, tab):
        if not tab.export or self.random.random() < 0.5:
            split = self.random.choice(list(PATHS))
            table = tab.call_api("export_classes", split=split)[1:]
            tab.export = split, list(csv.reader(io.StringIO(table)))
        split, (header, *rows) = tab.export
        rows, changes, has_conflict = [list(row) for row in rows], {}, False
        for row in self.random.sample(rows, min(2, len(rows))):
            text, exported, label = *row[:2], self.random.choice(["", *CLASS_LABELS])
            row[1], current = label, self.get_label(text) or ""
            if label not in (exported, current):
                changes[text] = label or None
                has_conflict |= exported != current
        csv.writer(stream := io.StringIO()).writerows([header, *rows])
        content = base64.b64encode(stream.getvalue().encode()).decode()
        is_saved, result = tab.call_or_refuse(
            "import_classes", split="train", name="labels.csv", content=content
        )
        assert is_saved != has_conflict
        if is_saved and changes:
            self.apply_labels(tab, result["edits"], split, changes)
        return is_saved

    def edit_outside(self, _):
        text, label = self.random.choice(self.texts), self.random.choice([None, *CLASS_LABELS])
        split = old.split if (old := self.expected[text]) else self.random.choice(list(PATHS))
        records = [record for record in read_records(PATHS[split]) if record["text"] != text]
        self.expected[text] = new = label and ExpectedRecord(split, label, self.random.random())
        if new:
            records.insert(0, {"text": text, "label": label, "note": new.note})
        (temporary_path := Path("edit.tmp")).write_text("\n".join(map(json.dumps, records)))
        temporary_path.replace(PATHS[split])
        return True


def read_gold_files():
    return sorted(
        (record["text"], ExpectedRecord(split, record.get("label"), record.get("note")))
        for split, path in PATHS.items()
        for record in read_records(path)
    )


def test_random_edits_from_two_clients_leave_acknowledged_gold(serve, tmp_path):
    texts = write_class_project(tmp_path)
    simulation, outcomes = Simulation((served := serve()).url, texts, seed=0), Counter()
    weights = {
        simulation.save_label: 4,
        simulation.undo_save: 4,
        simulation.import_csv: 2,
        simulation.edit_outside: 1,
        simulation.save_concurrently: 0.5,
    }
    for step in simulation.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        outcomes[step.__name__, step(simulation.random.choice(simulation.tabs))] += 1
        assert read_gold_files() == sorted(x for x in simulation.expected.items() if x[1])
    for name in ("save_label", "undo_save", "import_csv"):
        assert outcomes[name, True] and outcomes[name, False]
    assert not served.wait_until_idle()["error"]
