"""Each labelling function that skweak also has, beside skweak's, on WikiGold's text.

    python -m benchmarks.functions --data DIR [--cache DIR] [--documents N]

Both sides do the same job on the same parsed Docs. The table gives skweak's time over ours.
"""

import gc
import re
from functools import reduce
from pathlib import Path

import spacy
from spacy.tokens import Doc, Span

from .report import measure_cpu_time
from .training import make_parser_with_cache, parse_with_cache, read_wikigold

NAMES = "names"
CUES = {"PERSON": ["said", "singer", "president"], "LOC": ["near", "city", "town"]}
REGEXES = {"year regex": r"\b(?:19|20)\d\d\b", "name regex": r"[A-Z][a-z]+ (?:River|County)"}
MORE_REGEXES = [r"\$ ?\d[\d,.]*", r"\w+@\w+\.\w+", r"\b[A-Z]{3,5}\b"]


class Chain(tuple):
    """Several sources, run one after the other."""

    def __call__(self, doc: Doc) -> Doc:
        return reduce(lambda doc, source: source(doc), self, doc)

    def pipe(self, docs):
        return reduce(lambda docs, source: source.pipe(docs), self, docs)


def strip_article(span: Span) -> Span:
    return span[1:] if span[0].lower_ == "the" else span


def build_source_pairs(nlp: spacy.Language) -> dict[str, tuple]:
    """Return the spacy_weak component and the skweak annotator for each job."""
    from skweak import doclevel, heuristics
    from skweak.spacy import LabelMapper

    def add_source(factory: str, **config):
        return nlp.add_pipe(factory, name=f"source{len(nlp.pipe_names)}", config=config)

    def make_config(name: str, **settings) -> dict:
        return {"@misc": f"spacy_weak.{name}.v1", **settings}

    def build_regex_pair(pattern: str) -> tuple:
        source = add_source("weak_regex")
        source.add_patterns([pattern], "X")
        return source, heuristics.RegexAnnotator("x", re.compile(pattern), "X")

    proper_nouns = make_config("TokenRuns", tokens={"POS": "PROPN"}, label="ENT")
    excluding = heuristics.TokenConstraintAnnotator("x", lambda t: t.pos_ == "PROPN", "ENT", 1)
    excluding.add_incompatible_sources([NAMES])
    cues = {word: label for label, words in CUES.items() for word in words}
    return {
        **{name: build_regex_pair(pattern) for name, pattern in REGEXES.items()},
        "five regex sources": tuple(
            map(Chain, zip(*map(build_regex_pair, [*REGEXES.values(), *MORE_REGEXES]), strict=True))
        ),
        "token constraint": (
            add_source("weak_function", function=proper_nouns),
            heuristics.TokenConstraintAnnotator("x", lambda t: t.pos_ == "PROPN", "ENT", 1),
        ),
        "with exclusion": (
            add_source("weak_function", function=proper_nouns, exclude=[NAMES]),
            excluding,
        ),
        "span constraint": (
            add_source(
                "weak_spans", source=NAMES, span_filter=make_config("SpanFilter", min_tokens=2)
            ),
            heuristics.SpanConstraintAnnotator("x", NAMES, lambda span: len(span) >= 2),
        ),
        "span edit": (
            add_source(
                "weak_spans", source=NAMES, edit=make_config("Edit", trim_left={"LOWER": "the"})
            ),
            heuristics.SpanEditorAnnotator("x", NAMES, strip_article),
        ),
        "label map": (
            add_source("weak_spans", source=NAMES, label_map={"GPE": "LOC"}),
            LabelMapper("x", {"GPE": "LOC"}, [NAMES], inplace=False),
        ),
        "cue words": (
            add_source("weak_function", function=make_config("CueWords", source=NAMES, cues=CUES)),
            heuristics.VicinityAnnotator("x", cues, NAMES, max_window=8),
        ),
        "document majority": (
            add_source("weak_doc_majority", source=NAMES),
            doclevel.DocumentMajorityAnnotator("x", NAMES),
        ),
        "document history": (
            add_source("weak_doc_history", source=NAMES, labels=["PERSON", "ORG"]),
            doclevel.DocumentHistoryAnnotator("x", NAMES, ["PERSON", "ORG"]),
        ),
    }


def copy_docs(docs: list[Doc]) -> list[Doc]:
    """Copy `docs`, so that no run uses the caches of an earlier one."""
    copies = [doc.copy() for doc in docs]
    for doc in copies:
        doc.spans[NAMES] = doc.ents
    return copies


def measure_speedup(source, baseline, docs: list[Doc], repeats: int) -> str:
    modes = (lambda f: lambda docs: [f(doc) for doc in docs], lambda f: lambda x: list(f.pipe(x)))
    cells = []
    for mode in modes:
        times = [
            (
                measure_cpu_time(mode(source), copy_docs(docs))[0],
                measure_cpu_time(mode(baseline), copy_docs(docs))[0],
            )
            for _ in range(repeats)
        ]
        source_seconds, baseline_seconds = map(min, zip(*times, strict=True))
        cells.append(f"{baseline_seconds / source_seconds:.1f}")
    return " / ".join(cells)


def compare_sources(data: Path, cache: Path, only: str = "", size: int | None = None) -> None:
    nlp = spacy.blank("en")
    texts = [text for text, _ in read_wikigold(data)][:size]
    docs = parse_with_cache(
        "en_core_web_sm", texts, cache / f"wikigold{size or ''}.spacy", nlp.vocab
    )
    sentences = [sentence.as_doc() for doc in docs[:60] for sentence in doc.sents]
    inputs = [sentences, docs]
    sizes = (f"{sum(map(len, part)) // len(part):,} tokens" for part in inputs)
    print(f"| One by one / pipe | {' | '.join(sizes)} |\n|---|---|---|")
    gc.freeze()  # or collecting the libraries' objects takes longer than the runs
    for name, (source, baseline) in build_source_pairs(nlp).items():
        if only in name:
            cells = (measure_speedup(source, baseline, part, 3) for part in inputs)
            print(f"| {name} | {' | '.join(cells)} |")
    if only in "spaCy model":
        from skweak.spacy import ModelAnnotator

        source = nlp.add_pipe("weak_model", config={"model": "en_core_web_sm", "enable": ["ner"]})
        baseline = ModelAnnotator("x", "en_core_web_sm")
        source(docs[0].copy())
        cells = (
            measure_speedup(source, baseline, part, 2) for part in (sentences[:100], docs[:10])
        )
        print(f"| spaCy model | {' | '.join(cells)} |")


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose name contains this string")
    parser.add_argument("--documents", type=int, help="use only the first N documents")
    args = parser.parse_args()
    compare_sources(args.data, args.cache, args.only, args.documents)


if __name__ == "__main__":
    main()
