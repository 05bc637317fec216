"""A gazetteer of a million entries, beside skweak's trie and spaCy's PhraseMatcher.

    python -m benchmarks.gazetteer --data DIR [--entries N] [--phrase-matcher] [--abstracts]

Each tool gets the same entries, already split into tokens, and is timed in CPU seconds.
"""

import ctypes
import gc
import os
import random
from pathlib import Path

import spacy
from spacy.matcher import PhraseMatcher
from spacy.tokens import Doc

from spacy_weak.util.files import read_json

from .report import make_parser, measure_cpu_time, print_table
from .span_data import VoteSet

ENTRY_COUNT = 1_000_000
RUN_COUNT = 4


def load_companies(data: Path) -> list[list[str]]:
    companies = read_json(data / "gazetteers/crunchbase_companies.json.gz")["COMPANY"]
    return [name.split() for name in companies if name.strip()]


def load_entries(data: Path) -> list[list[str]]:
    """Return Crunchbase's companies, padded with pairs of a first name and a company word."""
    first_names = read_json(data / "gazetteers/first_names.json")
    names = dict.fromkeys(map(tuple, load_companies(data)))
    last_words, rng = [name[-1] for name in names], random.Random(0)
    while len(names) < ENTRY_COUNT:
        names[rng.choice(first_names), rng.choice(last_words)] = None
    return list(map(list, names))


def measure_memory_mb() -> float:
    """Return the resident memory after free memory is released. Linux only."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def build_weak_gazetteer(nlp, names, case_sensitive):
    source = nlp.add_pipe("weak_gazetteer", config={"case_sensitive": case_sensitive})
    source.add_entries({"ORG": names})
    return source


def build_skweak(nlp, names, case_sensitive):
    from skweak.gazetteers import GazetteerAnnotator, Trie

    return GazetteerAnnotator("names", {"ORG": Trie(names)}, case_sensitive)


def build_phrase_matcher(nlp, names, case_sensitive):
    matcher = PhraseMatcher(nlp.vocab, attr="ORTH" if case_sensitive else "LOWER")
    matcher.add("ORG", [Doc(nlp.vocab, words=name) for name in names])
    return matcher


def make_docs(nlp, texts: list[list[str]]) -> list[Doc]:
    """Create new Docs for a run, with the sentence starts that skweak requires."""
    return [Doc(nlp.vocab, w, sent_starts=[True] + [False] * (len(w) - 1)) for w in texts]


def get_run_modes(name: str, tool) -> dict:
    if name == "PhraseMatcher":  # it gives offsets, and writes no spans
        return {"one by one": lambda docs: [tool(doc) for doc in docs]}
    return {
        "pipe": lambda docs: list(tool.pipe(docs)),
        "one by one": lambda docs: [tool(doc) for doc in docs],
    }


def compare_tools(
    builders: dict, names: list[list[str]], texts: list[list[str]], case_sensitive: bool
) -> None:
    nlp, rows, tools = spacy.blank("en"), {}, {}
    for name, build in builders.items():
        before = measure_memory_mb()
        seconds, tools[name] = measure_cpu_time(build, nlp, names, case_sensitive)
        rows[name] = {"build, s": seconds, "added MB": measure_memory_mb() - before}
        gc.freeze()  # excludes these objects from garbage collection in the timed runs
    documents = [sum(texts[i : i + 50], []) for i in range(0, len(texts), 50)]
    for _ in range(RUN_COUNT):  # interleaved, so that system load affects all tools equally
        for size, parts in (("sentences", texts), ("documents", documents)):
            for name, tool in tools.items():
                for mode, run in get_run_modes(name, tool).items():
                    speed = (
                        sum(map(len, parts)) / measure_cpu_time(run, make_docs(nlp, parts))[0] / 1e6
                    )
                    column = f"{size}, {mode}"
                    rows[name][column] = max(speed, rows[name].get(column, 0))
    print(f"\n{'Case-sensitive' if case_sensitive else 'Ignoring case'}, million tokens per second")
    print_table(rows, digits=2)


def compare_on_abstracts(builders: dict, data: Path) -> None:
    """Time `pipe` on the NCBI abstracts. In the first run, no word is in a cache."""
    nlp, names = spacy.blank("en"), load_companies(data)
    nlp.add_pipe("sentencizer")
    paths = sorted(data.glob("ncbi_disease/*.txt"))
    lines = (line for path in paths for line in path.read_text().splitlines())
    docs = list(nlp.pipe(line.partition("|a|")[2] for line in lines if "|a|" in line))
    tools = {name: build(nlp, names, True) for name, build in builders.items()}
    gc.freeze()
    rows = {name: {} for name in tools}
    for run in range(1, RUN_COUNT + 1):
        for name, tool in tools.items():
            seconds = measure_cpu_time(list, tool.pipe(docs))[0]
            rows[name][f"run {run}"] = sum(map(len, docs)) / seconds / 1e6
    print("\nAbstracts, million tokens per second")
    print_table(rows, digits=2)


def main() -> None:
    import skweak  # noqa: F401  (so that its import counts in no tool's memory)

    parser = make_parser(__doc__)
    parser.add_argument("--phrase-matcher", action="store_true", help="needs gigabytes of memory")
    parser.add_argument("--entries", type=int, default=ENTRY_COUNT, help="use only N entries")
    parser.add_argument("--abstracts", action="store_true", help="companies in NCBI abstracts")
    args = parser.parse_args()
    builders = {"weak_gazetteer": build_weak_gazetteer, "skweak": build_skweak}
    if args.abstracts:
        compare_on_abstracts(builders, args.data)
        return
    names = load_entries(args.data)[:: ENTRY_COUNT // args.entries]
    texts = [row["words"] for row in VoteSet.load(args.data / "votes/spans/conll03").rows][:4000]
    gc.freeze()
    compare_tools(builders, names, texts, case_sensitive=False)
    if args.phrase_matcher:
        builders["PhraseMatcher"] = build_phrase_matcher
    compare_tools(builders, names, texts, case_sensitive=True)


if __name__ == "__main__":
    main()
