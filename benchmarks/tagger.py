"""`weak_tagger` and the pipeline on the span vote sets, through the workflow's commands.

The label model and the tagger see one split, with no gold, and the others are scored.
`--peer` trains spacy-transformers' `ner` on the same labels and encoder instead.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import spacy
from spacy.tokens import Doc, DocBin

from spacy_weak.ml.layers import DEFAULT_ENCODER

from .report import measure_cpu_time, print_table
from .span_data import VoteSet
from .training import make_parser_with_cache, run_spacy_command, train_tagger, write_shards

SETS = ["conll03", "ncbi", "laptop", "wikigold"]


def aggregate_corpus(votes: VoteSet, directory: Path) -> list[str]:
    """Write the corpus and the labeller, and give the sources."""
    seen = "train" if any(row["split"] == "train" for row in votes.rows) else "valid"
    rows = [row for row in votes.rows if row["split"] == seen]
    sources = [s for s in votes.meta["standard_sources"] if any(s in r["votes"] for r in rows)]
    if not (directory / "labeller").exists():
        directory.mkdir(parents=True, exist_ok=True)
        nlp, corpus = spacy.blank("en"), directory / "votes"
        nlp.add_pipe("weak_hmm", config={"labels": votes.meta["labels"], "sources": sources})
        nlp.config.to_disk(config := directory / "labeller.cfg")
        write_shards(VoteSet(votes.name, votes.meta, rows).make_docs(nlp.vocab, sources), corpus)
        run_spacy_command(
            "weak",
            "aggregate",
            config,
            corpus,
            directory / "corpus",
            "--save",
            directory / "labeller",
        )
    return sources


def compute_f1(votes: VoteSet, spans) -> float:
    predicted = [[(span.start, span.end, span.label_) for span in own] for own in spans]
    return votes.compute_f1(predicted, [votes.rows[0]["split"]])


def measure_words_per_second(nlp: spacy.Language, votes: VoteSet) -> float:
    docs = [Doc(nlp.vocab, row["words"]) for row in votes.rows]
    list(nlp.pipe([doc.copy() for doc in docs[:50]]))
    return sum(map(len, docs)) / measure_cpu_time(list, nlp.pipe(docs))[0]


def run_workflow(
    test: VoteSet, sources: list[str], directory: Path, encoder: str, seed: int
) -> dict:
    run, results = directory / f"{Path(encoder).name}-{seed}", {}
    if not (run / "model-last").exists():
        results["training, CPU s"] = train_tagger(directory / "corpus", run, encoder, seed)
        print(test.name, results, flush=True)
    parts = directory / "labeller", run / "model-best", directory / "corpus"
    run_spacy_command("weak", "combine", *parts, run / "pipeline")
    nlp = spacy.load(run / "pipeline")
    docs = list(nlp.pipe(test.make_docs(nlp.vocab, sources)))
    return results | {
        "its labels": compute_f1(test, (doc.spans["weak_hmm"] for doc in docs)),
        "tagger": compute_f1(test, (doc.spans["weak_tagger"] for doc in docs)),
        "pipeline": compute_f1(test, (doc.ents for doc in docs)),
    }


def run_peer(test: VoteSet, directory: Path, encoder: str, steps: int) -> dict:
    """spaCy's recommended transformer config, with its warm-up and decay fitted to `steps`."""
    config, run, data = (
        directory / "peer.cfg",
        directory / f"peer-{steps}",
        directory / "peer.spacy",
    )
    run_spacy_command("init", "config", config, "--pipeline", "ner", "--gpu", "--force")
    run_spacy_command("weak", "export", directory / "corpus", data)
    DocBin().to_disk(directory / "empty.spacy")
    settings = {
        "paths.train": data,
        "paths.dev": directory / "empty.spacy",
        "components.transformer.model.name": encoder,
        "training.max_steps": steps,
        "training.eval_frequency": steps,
        "training.accumulate_gradient": 1,
        "training.batcher.size": 500,
        "training.optimizer.learn_rate.initial_rate": 2e-4,
        "training.optimizer.learn_rate.warmup_steps": steps // 10,
        "training.optimizer.learn_rate.total_steps": steps,
    }
    overrides = (f"--{key}={value}" for key, value in settings.items())
    seconds = run_spacy_command("train", config, "--output", run, *overrides)
    nlp = spacy.load(run / "model-last")
    tagger = spacy.load(directory / f"{Path(encoder).name}-0/model-best")
    docs = nlp.pipe(Doc(nlp.vocab, row["words"]) for row in test.rows)
    return {
        "peer's training, CPU s": seconds,
        "peer": compute_f1(test, (doc.ents for doc in docs)),
        "peer's words a second": measure_words_per_second(nlp, test),
        "our words a second": measure_words_per_second(tagger, test),
    }


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--split", default="test", help="the split to score")
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--peer", type=int, metavar="STEPS", help="after a run without it")
    args = parser.parse_args()
    results: dict = defaultdict(lambda: defaultdict(list))
    for name in args.sets:
        votes, directory = (
            VoteSet.load(args.data / "votes/spans" / name),
            args.cache / "tagger" / name,
        )
        sources = aggregate_corpus(votes, directory)
        test = VoteSet(name, votes.meta, [row for row in votes.rows if row["split"] == args.split])
        for seed in args.seeds[: 1 if args.peer else None]:
            if args.peer:
                figures = run_peer(test, directory, args.encoder, args.peer)
            else:
                figures = run_workflow(test, sources, directory, args.encoder, seed)
            print(name, seed, figures, flush=True)
            for key, value in figures.items():
                results[key][name].append(value)
    means = {key: {name: np.mean(x) for name, x in row.items()} for key, row in results.items()}
    print_table(means, mean=True)


if __name__ == "__main__":
    main()
