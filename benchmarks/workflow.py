"""The tagger project as `weak init` writes it, on the raw text of WikiGold.

The project's rules were written for its own sample. No gold is used, so the aggregate, the
tagger and the pipeline are scored on all documents, for the three labels that WikiGold shares.
"""

import json
import tempfile
from pathlib import Path

import spacy

from spacy_weak import read_docs

from .report import make_parser, print_table
from .table1 import compute_scores
from .training import read_wikigold
from .workload import run_module


def main():
    corpus = [
        (text, [entity for entity in entities if entity[2] != "MISC"])
        for text, entities in read_wikigold(make_parser(__doc__).parse_args().data)
    ]
    with tempfile.TemporaryDirectory() as temporary:
        run_module("spacy", "weak", "init", directory := Path(temporary))
        sample_seconds, _ = run_module("spacy", "project", "run", "all", cwd=directory)
        (directory / "wiki.jsonl").write_text("\n".join(json.dumps(text) for text, _ in corpus))
        settings = ["--vars.texts", "wiki.jsonl", "--vars.dev", ""]
        seconds, _ = run_module("spacy", "project", "run", "all", ".", *settings, cwd=directory)
        docs = list(read_docs(directory / "corpus/aggregated", spacy.blank("en")))
        predictions = {
            "the base model alone": [doc.spans["base_model"] for doc in docs],
            "the aggregate": [doc.spans["weak_hmm"] for doc in docs],
        }
        for name in ("model-best", "pipeline"):
            nlp = spacy.load(directory / "training" / name)
            predictions[f"training/{name}"] = [
                doc.ents for doc in nlp.pipe(text for text, _ in corpus)
            ]
    print_table({name: compute_scores(corpus, spans) for name, spans in predictions.items()})
    print(
        f"\nThe workflow took {sample_seconds:.0f} s on its sample and {seconds:.0f} s on WikiGold."
    )


if __name__ == "__main__":
    main()
