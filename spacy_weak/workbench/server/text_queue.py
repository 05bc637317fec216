"""Selects the texts to annotate: those without gold, and those whose gold is unfinished."""

import threading
from collections.abc import Collection
from itertools import islice
from weakref import WeakKeyDictionary

from ...runs.project import Split
from ...tokens.doc_utils import hash_text
from ...tokens.labels import MISSING_LABEL
from ...tokens.votes import Vote
from .corpus import TextIndex
from .watcher import ProjectState

# Keys are hexadecimal hashes, so their order is random. The train queue takes the lowest quarter
# last: otherwise the dev split would lack the top-ranked texts, and be biased.
_DEV_KEY_LIMIT = "4"
_INITIAL_RANKING_SIZE = 1_000


class _Ranking:
    """The order of one corpus's keys in each queue. It depends on neither rules nor gold."""

    def __init__(self, texts: TextIndex) -> None:
        self.dev_keys = sorted(set(texts.keys[: texts.corpus_size]) - {hash_text("")})
        self.train_keys: list[str] = []  # a prefix of the order, until `is_complete`
        self.is_complete, self._size = False, 0

    def extend_train_keys(self, state: ProjectState) -> None:
        self._size = 4 * self._size or _INITIAL_RANKING_SIZE
        keys = list(map(hash_text, state.snapshot.analysis.worth_labelling(self._size)))
        self.is_complete = len(keys) < self._size
        self.train_keys = [key for key in keys if key >= _DEV_KEY_LIMIT]
        if self.is_complete:
            self.train_keys += [key for key in keys if key < _DEV_KEY_LIMIT]


class TextQueue:
    """The queues of both splits. Each corpus is ranked once."""

    def __init__(self) -> None:
        self._rankings: WeakKeyDictionary[TextIndex, _Ranking] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def select_keys(
        self, state: ProjectState, split: Split, skipped: Collection[str], count: int
    ) -> list[str]:
        """Return the keys of the next `count` texts: random for dev, and ranked for train."""

        def is_queued(key: str) -> bool:
            if key in skipped:
                return False
            entry = state.gold.get_entry(key)
            return entry is None or (
                entry.split == split and find_missing_token(state, key) is not None
            )

        with self._lock:
            if (texts := state.snapshot.texts) not in self._rankings:
                self._rankings[texts] = _Ranking(texts)
            ranking = self._rankings[texts]
            while True:
                order = ranking.dev_keys if split == "dev" else ranking.train_keys
                keys = list(islice(filter(is_queued, order), count))
                if len(keys) == count or split == "dev" or ranking.is_complete:
                    return keys
                ranking.extend_train_keys(state)


def get_references(state: ProjectState, key: str) -> list[Vote] | None:
    """Return the text's gold as `DocumentView.gold` has it, or None if it has none."""
    if not ((entry := state.gold.get_entry(key)) and entry.gold):
        return None
    texts, estimator = state.snapshot.texts, state.aggregator.estimator
    token_count = len(texts.docs[texts.get_index(key)])
    return estimator.task.get_references(
        entry.gold, token_count, estimator.labels, estimator.is_exclusive
    )


def find_missing_token(state: ProjectState, key: str) -> int | None:
    """Return the index of the first token without annotation, or None if the gold is finished."""
    if (references := get_references(state, key)) is None:
        return 0
    return min((start for start, _, label in references if label == MISSING_LABEL), default=None)
