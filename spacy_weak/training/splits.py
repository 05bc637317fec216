"""The holdout split of an export, for early stopping."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from operator import itemgetter

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.doc_utils import hash_text
from ..tokens.gold import Gold

MAX_TEXTS = 1_000
_HOLDOUT_DIVISOR = 10

type Copies = list[tuple[int, Doc]]  # the Docs of one text, with their positions in the corpus


def split_holdout(docs: Iterable[Doc], holdout: list[Doc]) -> Iterator[Doc]:
    """Move a tenth of the texts to `holdout`, each with all its copies, and yield the other Docs.

    The choice depends on the texts and their classes, never on their order: the candidates are
    the texts with the highest hashes.
    """
    candidates: dict[str, Copies] = {}
    lowest_first: list[str] = []
    texts: set[str] = set()
    for position, doc in enumerate(docs):
        key = hash_text(doc)
        if len(texts) < MAX_TEXTS * _HOLDOUT_DIVISOR:
            texts.add(key)
        if key not in candidates:
            heappush(lowest_first, key)
        candidates.setdefault(key, []).append((position, doc))
        if len(candidates) > MAX_TEXTS:
            yield from (doc for _, doc in candidates.pop(heappop(lowest_first)))
    if len(texts) == 1:
        raise WeakError("There is only one labelled text, so none can be held out. Add texts.")
    count = max(len(texts) // _HOLDOUT_DIVISOR, 1) if texts else 0
    # Even steps through the candidates, sorted by class, stratify the sample.
    keys = sorted(candidates, key=lambda key: (_list_classes(candidates[key]), key))
    chosen = [keys[(2 * step + 1) * len(keys) // (2 * count)] for step in range(count)]
    holdout += _sort_by_position(candidates.pop(key) for key in chosen)
    yield from _sort_by_position(candidates.values())


def _list_classes(copies: Copies) -> list[str]:
    return sorted({x for _, doc in copies for x in Gold(cats=doc.cats).get_positive_classes()})


def _sort_by_position(texts: Iterable[Copies]) -> list[Doc]:
    positioned = (copy for copies in texts for copy in copies)
    return [doc for _, doc in sorted(positioned, key=itemgetter(0))]
