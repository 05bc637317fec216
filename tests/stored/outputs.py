"""Collect outputs through the documented API only, and compare them with recorded ones.

Release 0.3.0 ran these functions to write the JSON files in this directory.
"""

import json
from dataclasses import astuple
from pathlib import Path

import srsly

SAMPLE_PROJECTS = {
    "tagger": ("weak_hmm", "Dr. Ada Quill left Oslo for Acme Bank on 3 March."),
    "classifier": ("weak_naive_bayes", "The courier lost my parcel, so refund the $20."),
}


def serialize_group(group):
    """Return `[start, end, label]` for each span, followed by its score if the group has scores."""
    spans = [[span.start, span.end, span.label_] for span in group]
    for span, score in zip(spans, group.attrs.get("scores", ()), strict=False):
        span.append(float(score))
    return spans


def serialize_doc(doc):
    return {
        "text": doc.text,
        "ents": [[span.start, span.end, span.label_] for span in doc.ents],
        "cats": doc.cats,
        "spans": {name: serialize_group(group) for name, group in doc.spans.items()},
    }


def collect_pipeline_outputs(nlp, texts):
    """Return the annotations of `texts`, and the values of each component's `exam` and `trust`."""
    outputs = {"docs": [serialize_doc(doc) for doc in nlp.pipe(texts)]}
    for attribute in ("exam", "trust"):
        for _, component in nlp.pipeline:
            if hasattr(component, attribute):
                outputs[attribute] = astuple(getattr(component, attribute))
    return outputs


def collect_export(weak, arguments):
    weak(f"{arguments} exported.jsonl")
    records = list(srsly.read_jsonl("exported.jsonl"))
    Path("exported.jsonl").unlink()
    return records


def collect_corpus_outputs(weak, docs, directory):
    """Return the Docs of `directory`/corpus, its gold, and its export without and with gold.

    Each list is represented by its length and its first 15 records.
    """
    corpus = f"{directory}/corpus"
    outputs = {
        "docs": [serialize_doc(doc) for doc in docs],
        "convert": collect_export(weak, f"convert {corpus}"),
        "export": collect_export(weak, f"export {corpus}"),
        "export --gold": collect_export(weak, f"export --gold {directory}/gold.jsonl {corpus}"),
    }
    counts = {name: len(records) for name, records in outputs.items()}
    return {"counts": counts} | {name: records[:15] for name, records in outputs.items()}


def collect_sample_outputs(weak, read_corpus, task):
    """Create the sample project for `task` in the working directory, and run it untrained."""
    aggregator, text = SAMPLE_PROJECTS[task]
    weak(f"init . --task {task}")
    options = "--code scripts/functions.py --cache annotated"
    weak(f"aggregate configs/labeller.cfg assets/texts.jsonl aggregated --save labeller {options}")
    analysis = weak(f"analyze labeller aggregated --gold assets/dev.jsonl --json {options}")
    explanations = weak(f"explain labeller '{text}' --json {options}")
    labels = [
        {
            "decided": serialize_group(doc.spans[aggregator]),
            "uncertain": serialize_group(doc.spans[f"{aggregator}_uncertain"]),
            "cats": doc.cats,
        }
        for doc in read_corpus("aggregated")
    ]
    records = collect_export(weak, "export aggregated")
    return {
        "aggregate": labels,
        **{f"analyze.{key}": value for key, value in json.loads(analysis).items()},
        "explain": json.loads(explanations),
        "export": [record | {"text": record["text"][:30]} for record in records],
    }


def normalize_outputs(outputs):
    """Convert `outputs` to JSON types, with floats rounded to five decimal places."""
    return json.loads(json.dumps(outputs), parse_float=lambda text: round(float(text), 5))


def write_outputs(outputs, path):
    """Write the dict `outputs` as JSON with one line for each list item, for readable diffs."""

    def format_value(value):
        if value and isinstance(value, list) and isinstance(value[0], dict):
            return "[\n" + ",\n".join(map(json.dumps, value)) + "\n]"
        return json.dumps(value)

    items = normalize_outputs(outputs).items()
    lines = (f"{json.dumps(key)}: {format_value(value)}" for key, value in items)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def find_differences(expected, actual, tolerance, path=""):
    """Yield one line for each value that differs; floats may differ by `tolerance`."""
    match expected, actual:
        case dict(), dict():
            for key in expected | actual:
                values = (side.get(key, "<absent>") for side in (expected, actual))
                yield from find_differences(*values, tolerance, f"{path}/{key}")
        case list(), list() if len(expected) == len(actual):
            for index, values in enumerate(zip(expected, actual, strict=True)):
                yield from find_differences(*values, tolerance, f"{path}/{index}")
        case float() | int(), float() | int() if abs(expected - actual) <= tolerance:
            pass
        case _ if expected != actual:
            yield f"{path}: expected {expected!r:.200}, got {actual!r:.200}"
