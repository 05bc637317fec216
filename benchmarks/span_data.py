"""The span vote sets as Docs, and the metrics that the benchmarks share."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from spacy.tokens import Doc, Span

from spacy_weak.util.files import read_json_lines

SETS = ["conll03", "ncbi", "laptop", "wikigold", "conll03_crowd", "restaurants"]


@dataclass
class VoteSet:
    name: str
    meta: dict
    rows: list[dict]  # each with its "split"

    @classmethod
    def load(cls, directory: Path) -> VoteSet:
        files = [directory / f"{split}.jsonl.gz" for split in ("train", "valid", "test")]
        rows = [
            {**row, "split": file.name.partition(".")[0]}
            for file in files
            if file.exists()
            for _, row in read_json_lines(file)
        ]
        return cls(directory.name, json.loads((directory / "meta.json").read_text()), rows)

    def make_docs(self, vocab, sources: list[str]) -> list[Doc]:
        docs = []
        for row in self.rows:
            doc = Doc(vocab, words=row["words"])
            for source in sources:
                # A crowd worker with no entry was not applied; a function always is.
                if source in row["votes"] or not source.startswith("worker_"):
                    doc.spans[source] = [Span(doc, *v) for v in row["votes"].get(source, ())]
            docs.append(doc)
        return docs

    def match_gold(self, predicted: list[list[tuple]], splits: list[str]) -> tuple[list[bool], int]:
        """Return whether each (start, end, label, ...) is in the gold, and the gold count."""
        pairs = [(p, r) for p, r in zip(predicted, self.rows, strict=True) if r["split"] in splits]
        hits = [list(span[:3]) in row["gold"] for spans, row in pairs for span in spans]
        return hits, sum(len(row["gold"]) for _, row in pairs)

    def compute_f1(self, predicted: list[list[tuple]], splits: list[str]) -> float:
        hits, gold_count = self.match_gold(predicted, splits)
        return 200 * sum(hits) / (len(hits) + gold_count)

    def compute_calibration_error(self, predicted: list[list[tuple]], splits: list[str]) -> float:
        """Return the expected calibration error of (start, end, label, score) over ten bins."""
        hits, _ = self.match_gold(predicted, splits)
        selected = (
            p for p, row in zip(predicted, self.rows, strict=True) if row["split"] in splits
        )
        scores = np.array([span[3] for spans in selected for span in spans])
        bins = np.minimum(scores * 10, 9).astype(int)
        return float(np.abs(np.bincount(bins, scores - np.array(hits))).sum() / len(scores))
