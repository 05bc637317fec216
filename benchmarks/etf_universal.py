"""Do Universal Dependencies trees get the same ETF tags as spaCy's English parses?

    python -m benchmarks.etf_universal --data DIR

DIR holds gum/*.conllu. Each gold tree is compared with en_core_web_sm's parse of the same tokens,
so the parser's own mistakes count as disagreement.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import spacy
from spacy.tokens import Doc
from spacy.vocab import Vocab

from benchmarks.report import make_parser
from spacy_weak.etf import to_etf
from spacy_weak.util.files import read_lines

TAG_TYPES = ("nsubj", "nsubjpass", "dobj", "prep", "pobj", "NEG", "DNP", "DVP")


def read_gold_trees(path: Path, vocab: Vocab) -> Iterator[Doc]:
    for block in "".join(read_lines(path)).strip().split("\n\n"):
        rows = [line.split("\t") for line in block.splitlines() if re.match(r"\d+\t", line)]
        _, words, _, pos, tags, morphs, heads, deps, *_ = map(list, zip(*rows, strict=True))
        parents = [int(head) - 1 if head != "0" else i for i, head in enumerate(heads)]
        yield Doc(vocab, words, pos=pos, tags=tags, morphs=morphs, heads=parents, deps=deps)


def count_tags(doc: Doc) -> tuple[Counter, Counter]:
    """Count the tags by name, and by name and first token."""
    etf = to_etf(doc)
    tags = [(tag[1], etf.count(" ", 0, tag.start())) for tag in re.finditer("<([^/].*?)>", etf)]
    return Counter((name,) for name, _ in tags), Counter(tags)


def main() -> None:
    parser = make_parser(__doc__)
    nlp = spacy.load("en_core_web_sm")
    paths = sorted((parser.parse_args().data / "gum").glob("*.conllu"))
    trees = [tree for path in paths for tree in read_gold_trees(path, nlp.vocab)]
    columns: list[Counter] = [Counter() for _ in range(4)]
    for tree in trees:
        gold = count_tags(tree)
        english = count_tags(nlp(Doc(nlp.vocab, [token.text for token in tree])))
        counts = (gold[0], english[0], gold[0] & english[0], gold[1] & english[1])
        for column, tags in zip(columns, counts, strict=True):
            column.update(tag[0].partition("_")[0] for tag in tags.elements())
    print(f"{len(trees)} sentences\n")
    print("| Tag | Gold UD | en_core_web_sm | Same name | Same name and start |")
    print("|---|---|---|---|---|")
    for tag_type in TAG_TYPES:
        print(f"| {tag_type} | {' | '.join(str(column[tag_type]) for column in columns)} |")


if __name__ == "__main__":
    main()
