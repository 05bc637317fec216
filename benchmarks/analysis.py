"""Analysis compared with skweak's LFAnalysis, and the time from editing a rule to a new report."""

import json
import tempfile
from pathlib import Path

import skweak.analysis
import spacy
from spacy.tokens import DocBin, Span

from spacy_weak import analyze
from spacy_weak.analysis.lf_analysis import Analysis
from spacy_weak.corpus.shards import ShardDirectory
from spacy_weak.tokens.votes import read_votes, write_votes
from spacy_weak.util.files import read_json_lines

from .report import make_parser, measure_cpu_time, print_table
from .span_data import VoteSet
from .training import read_wikigold
from .workload import run_module


def compare_with_skweak(votes: VoteSet, sources: list[str], directory: Path) -> dict[str, float]:
    """Time coverage, overlap and conflict by source and label, and then the scores on gold.

    `analyze` also runs the label model, and with gold the majority vote. skweak runs neither.
    """
    nlp, labels = spacy.blank("en"), ["O", *votes.meta["labels"]]
    docs, marked_docs = votes.make_docs(nlp.vocab, sources), votes.make_docs(nlp.vocab, sources)
    for doc, copy, row in zip(docs, marked_docs, votes.rows, strict=True):
        doc.spans["gold"] = [Span(doc, *span) for span in row["gold"]]
        for source in sources:  # with the attributes that this package's sources write
            write_votes(copy, source, read_votes(doc, source))
    hmm = nlp.add_pipe("weak_hmm", config={"labels": labels[1:], "sources": sources}).fit(docs)
    DocBin(docs=docs).to_disk(docbin := directory / "votes.spacy")
    run_module("spacy", "weak", "parse", "blank:en", docbin, directory / "shards")

    def run_skweak(docs, gold=False):
        analysis = skweak.analysis.LFAnalysis(docs, labels, sources)
        for agg in (True, False):
            analysis.lf_coverages(agg), analysis.lf_overlaps(agg), analysis.lf_conflicts(agg)
            if gold:
                analysis.lf_empirical_scores(docs, "gold", labels, agg=agg)

    def analyze_shards():
        """Do what `spacy weak analyze` does once it has a fitted model."""
        shards = ShardDirectory(directory / "shards").iter_shards(nlp.vocab)
        batches = (hmm.read([], shard.votes) for shard in shards)
        return Analysis(hmm.estimator, hmm.nlp, batches, None)

    jobs = {
        "from disk": (
            lambda: run_skweak(list(DocBin().from_disk(docbin).get_docs(nlp.vocab))),
            analyze_shards,
        ),
        "from Docs": (lambda: run_skweak(docs), lambda: analyze(hmm, docs)),
        "from our sources' Docs": (lambda: run_skweak(docs), lambda: analyze(hmm, marked_docs)),
        "with gold": (
            lambda: run_skweak(docs, gold=True),
            lambda: analyze(hmm, docs, gold=docs, ablation=False),
        ),
    }
    row = {}
    for name, (run_peer, run_analysis) in jobs.items():
        repeats = 1 if name == "from disk" else 3
        seconds = min(
            measure_cpu_time(lambda run_analysis=run_analysis: run_analysis().to_dict())[0]
            for _ in range(repeats)
        )
        speedup = min(measure_cpu_time(run_peer)[0] for _ in range(repeats)) / seconds
        row |= {f"{name}, s": seconds, f"{name}, times faster": speedup}
    read_seconds = min(measure_cpu_time(hmm.read, docs)[0] for _ in range(3))
    row["share of skweak's time to read the spans once"] = (
        read_seconds / measure_cpu_time(run_skweak, docs)[0]
    )
    return row


def time_edit_loop(data: Path, directory: Path) -> dict[str, float]:
    """Time the tagger project on WikiGold and GUM, with its sample dev set as gold."""
    run_module("spacy", "weak", "init", directory)
    texts = [text for text, _ in read_wikigold(data)]
    texts += [record["text"] for _, record in read_json_lines(data / "gum/texts.jsonl")]
    (directory / "assets/texts.jsonl").write_text("\n".join(json.dumps({"text": x}) for x in texts))
    for step in ("parse", "report"):
        run_module("spacy", "project", "run", step, cwd=directory)
    seconds = []
    for location in ("Tasmania", "Quebec", "Bavaria"):
        with open(directory / "assets/rules/places.txt", "a") as word_list:
            word_list.write(f"{location}\n")
        seconds.append(run_module("spacy", "project", "run", "report", cwd=directory)[0])
    tokens = json.loads((directory / "corpus/parsed/corpus.json").read_text())["tokens"]
    return {"tokens": tokens, "seconds, median of 3": sorted(seconds)[1]}


def main():
    data = make_parser(__doc__).parse_args().data
    rows = {}
    for name, key in (
        ("conll03", "sources"),
        ("conll03", "standard_sources"),
        ("ncbi", "standard_sources"),
    ):
        votes = VoteSet.load(data / "votes/spans" / name)
        with tempfile.TemporaryDirectory() as temporary:
            row = compare_with_skweak(votes, votes.meta[key], Path(temporary))
        rows[f"{name}, {len(votes.meta[key])} sources"] = row
    print_table(rows, digits=2)
    with tempfile.TemporaryDirectory() as temporary:
        print_table(
            {"`spacy project run report` after an edit": time_edit_loop(data, Path(temporary))}
        )


if __name__ == "__main__":
    main()
