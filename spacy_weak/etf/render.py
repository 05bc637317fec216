"""Renders a Doc as ETF or plain text, one sentence at a time and on demand."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from operator import add, sub

import numpy as np
from spacy.attrs import DEP, ENT_IOB, ENT_TYPE, HEAD, MORPH, ORTH, POS, SENT_START, SPACY, TAG
from spacy.tokens import Doc

from ..errors import WeakError, describe_doc, format_suggestion
from ..tokens.doc_utils import BASE_MODEL_HINT
from ..tokens.labels import is_veto
from ..tokens.votes import read_votes
from ..tokens.whitespace import is_blank, strip_format_characters
from ..util.cache import WordCache
from .tags import ENTITY, GAZETTEER, RELATIONS, Tag, build_tree_tags, get_relation_name

_COLUMNS = [ORTH, TAG, POS, DEP, ENT_TYPE, HEAD, ENT_IOB, MORPH, SENT_START]
# A token's strings: its word, and its four labels as one value, for a single lookup.
_STRINGS = np.dtype(
    {"names": ["word", "labels"], "formats": ["i8", "V32"], "itemsize": 8 * len(_COLUMNS)}
)
_HEAD, _SENT_START = _COLUMNS.index(HEAD), _COLUMNS.index(SENT_START)
_INSIDE = 1  # the ENT_IOB value
_NEGATIVE_FEATURES = frozenset(["Polarity=Neg", "PronType=Neg"])
_WHITESPACE = re.compile(r"\s")


_texts = WordCache(str)
_negatives = WordCache(lambda morph: not _NEGATIVE_FEATURES.isdisjoint(morph.split("|")))


class View:
    """The text of a sentence or Doc that a regex runs on. `words` and `tokens` omit blanks."""

    def __init__(self, text: str, words: list[str], tokens: Sequence[int]) -> None:
        self.text = text
        self.words = words
        self.tokens = tokens

    @classmethod
    def concatenate(cls, views: Sequence[View]) -> View:
        return cls(
            "".join(view.text for view in views),
            list(chain.from_iterable(view.words for view in views)),
            list(chain.from_iterable(view.tokens for view in views)),
        )

    @cached_property
    def ends(self) -> list[int]:
        """The end offset of each word. In ETF, spaces occur only after words."""
        steps = [len(chunk) + 1 for chunk in self.text.split(" ")[:-1]]
        return list(accumulate(steps, initial=-1))[1:]

    @cached_property
    def starts(self) -> list[int]:
        return list(map(sub, self.ends, map(len, self.words), strict=False))

    def to_tokens(self, start: int, end: int) -> tuple[int, int] | None:
        """Return the range of the tokens with a character in `text[start:end]`, or None."""
        first, after = bisect_right(self.ends, start), bisect_left(self.starts, end)
        if start >= end or first >= after:
            return None
        return self.tokens[first], self.tokens[after - 1] + 1


class PlainView(View):
    """The original text of the tokens, with their trailing spaces."""

    def __init__(self, words: Sequence[str], spaces: Sequence[int], first_token: int) -> None:
        chunks = [word + " " * space for word, space in zip(words, spaces, strict=True)]
        offsets = list(accumulate(map(len, chunks), initial=0))
        visible = [i for i, word in enumerate(words) if not is_blank(word)]
        super().__init__(
            "".join(chunks), [words[i] for i in visible], [first_token + i for i in visible]
        )
        self.ends = [offsets[i] + len(words[i]) for i in visible]


def escape_text(text: str) -> str:
    """Replace `<`, `>` and whitespace, which are ETF's delimiters."""
    text = strip_format_characters(text)
    return _WHITESPACE.sub("_", text).replace("<", "＜").replace(">", "＞")


def _normalize_relation(label: str) -> str:
    return escape_text(get_relation_name(label))


_names = WordCache(escape_text)
_words = WordCache(lambda text: "" if is_blank(text) else escape_text(text))
_lowers = WordCache(lambda text: escape_text(text).lower())
_deps = WordCache(_normalize_relation)
_tags = WordCache(lambda tag: (f"<{escape_text(tag or 'X')}>", f" </{escape_text(tag or 'X')}>"))


def to_etf(
    doc: Doc, *, relations: Iterable[str] = RELATIONS, gazetteers: Sequence[str] = ()
) -> str:
    """Return the Enriched Text Format of a parsed Doc.

    `relations` are the dependency labels that get a tag, and `gazetteers` name the span groups
    whose spans get `GAZ_` tags.
    """
    if not isinstance(doc, Doc):
        raise WeakError(f"`doc` must be a parsed Doc such as nlp(text); got {type(doc).__name__}.")
    check_parsed(doc, "ETF")
    return Renderer(doc, normalize_relations(relations), gazetteers).render_etf(None).text


def check_parsed(doc: Doc, consumer: str) -> None:
    """Raise if `doc` has words but no dependency parse."""
    if not doc.has_annotation("DEP") and not all(is_blank(token.text) for token in doc):
        raise WeakError(
            f"{consumer} needs a dependency parse, and {describe_doc(doc)} has none. Run a parser "
            f"first, such as that of en_core_web_sm. {BASE_MODEL_HINT}"
        )


def normalize_relations(relations: Iterable[str]) -> frozenset[str]:
    """Convert dependency labels to the names of their tags."""
    names = frozenset(map(_normalize_relation, relations))
    if "neg" in map(str.lower, names):
        raise WeakError("`relations` can't hold 'neg': ignoring case, its tags equal NEG_ tags.")
    return names - {"prep"}  # which always has a tag of its own


class Renderer:
    """A cache of a Doc's views, by sentence index. The index None is the whole Doc."""

    def __init__(self, doc: Doc, relations: Collection[str], gazetteers: Sequence[str]) -> None:
        self.doc = doc
        self.strings = doc.vocab.strings
        self.relations = relations
        self.array = doc.to_array(_COLUMNS).view(np.int64)
        starts = self.array[1:, _SENT_START].tolist()
        later_starts = [i for i, start in enumerate(starts, 1) if start == 1] if 1 in starts else ()
        self.bounds = [0, *later_starts, len(doc)]
        self.sentence_count = len(self.bounds) - 1
        self.gazetteer_tags: dict[int, set[Tag]] = {}
        self.gazetteer_names: set[str] = set()
        for source in gazetteers:
            self._add_gazetteer(source)
        self._etf_views: dict[int | None, View] = {}
        self._plain_views: dict[int | None, View] = {}

    def render_etf(self, sentence: int | None) -> View:
        if sentence not in self._etf_views:
            self._etf_views[sentence] = (
                View.concatenate([self.render_etf(index) for index in range(self.sentence_count)])
                if sentence is None
                else self._render_sentence(sentence)
            )
        return self._etf_views[sentence]

    def render_plain(self, sentence: int | None) -> View:
        if sentence not in self._plain_views:
            start, end = self.get_bounds(sentence)
            words = _texts(self.array[start:end, 0].tolist(), self.strings)
            spaces = self._spaces[start:end]
            if spaces and sentence is not None:
                spaces[-1] = 0  # as in `Span.text`
            self._plain_views[sentence] = PlainView(words, spaces, start)
        return self._plain_views[sentence]

    @cached_property
    def _spaces(self) -> list[int]:
        return self.doc.to_array(SPACY).tolist()

    def list_sentences(self, scope: str) -> list[int | None]:
        """Return the sentence indices for a pattern's `scope`."""
        return list(range(self.sentence_count)) if scope == "sentence" else [None]

    def get_bounds(self, sentence: int | None) -> tuple[int, int]:
        if sentence is None:
            return 0, len(self.doc)
        return self.bounds[sentence], self.bounds[sentence + 1]

    def get_hashes(self) -> tuple[list[int], list[bytes]]:
        """Return for each token the hash of its word, and the packed hashes of its labels."""
        rows = np.frombuffer(self.array, _STRINGS)
        return rows["word"].tolist(), rows["labels"].tolist()

    def has_outside_heads(self) -> bool:
        """Return True if an arc crosses a sentence boundary, as when two trees interleave."""
        sentence = (self.array[:, _SENT_START] == 1).cumsum()
        heads = np.arange(len(sentence)) + self.array[:, _HEAD]
        return bool((sentence[heads] != sentence).any())

    def _add_gazetteer(self, source: str) -> None:
        if source not in self.doc.spans:
            raise WeakError(
                f"The gazetteer {source!r} has no span group on {describe_doc(self.doc)}. "
                f"{format_suggestion(source, self.doc.spans)}"
            )
        for start, end, label in read_votes(self.doc, source):
            if is_veto(label):
                continue
            names = [source] if label.lower() in ("", source.lower()) else [source, label]
            self.gazetteer_names.update(names)
            for index in range(bisect_right(self.bounds, start) - 1, bisect_left(self.bounds, end)):
                first, after = self.get_bounds(index)
                left, right = max(start, first) - first, min(end, after) - first - 1
                self.gazetteer_tags.setdefault(index, set()).update(
                    (GAZETTEER, left, -right, f"GAZ_{escape_text(name)}") for name in names
                )

    def _render_sentence(self, sentence: int) -> View:
        start, end = self.get_bounds(sentence)
        strings, size = self.strings, end - start
        columns = self.array[start:end, :_SENT_START].T.tolist()
        orths, fine_tags, poses, deps, types, heads, iobs, morphs = columns
        words, lowers = _words(orths, strings), _lowers(orths, strings)
        visible = [i for i in range(size) if words[i]] if not all(words) else range(size)
        if not visible:
            return View("", [], [])

        parents = list(map(add, range(size), heads, strict=False))
        if min(parents) >= 0 and max(parents) < size:
            head_words = [lowers[parent] for parent in parents]
        else:
            head_words = [escape_text(self.doc[start + parent].text).lower() for parent in parents]
            parents = [parent if 0 <= parent < size else i for i, parent in enumerate(parents)]
        tags = build_tree_tags(
            lowers,
            poses,
            _deps(deps, strings),
            parents,
            head_words,
            visible,
            lambda i: _negatives([morphs[i]], strings)[0],
            self.relations,
        )
        if any(types):
            tags += _build_entity_tags(_names(types, strings), iobs)
        tags += self.gazetteer_tags.get(sentence, ())
        if not all(fine_tags):
            fine_tags = [tag or pos for tag, pos in zip(fine_tags, poses, strict=True)]
        if len(visible) == size:
            return View(
                _format_sentence(words, _tags(fine_tags, strings), tags), words, range(start, end)
            )
        words, fine_tags = [words[i] for i in visible], [fine_tags[i] for i in visible]
        text = _format_sentence(words, _tags(fine_tags, strings), _reindex_tags(tags, visible))
        return View(text, words, [start + i for i in visible])


def _build_entity_tags(labels: list[str], iobs: list[int]) -> list[Tag]:
    tags: list[Tag] = []
    for i, label in enumerate(labels):
        if label:
            if i and iobs[i] == _INSIDE and labels[i - 1]:
                tags[-1] = (ENTITY, tags[-1][1], -i, tags[-1][3])
            else:
                tags.append((ENTITY, i, -i, label))
    return tags


def _reindex_tags(tags: list[Tag], visible: Sequence[int]) -> list[Tag]:
    """Convert the tags' token indices to indices into `visible`."""
    reindexed = [
        (layer, bisect_left(visible, left), 1 - bisect_right(visible, -right), name)
        for layer, left, right, name in tags
    ]
    return [tag for tag in reindexed if tag[1] <= -tag[2]]


def _format_sentence(words: list[str], brackets: list[tuple[str, str]], tags: list[Tag]) -> str:
    tags.sort()
    cells: list[list[str]] = [[] for _ in words]
    for _, left, _, name in tags:
        cells[left].append(f"<{name}>")
    for cell, word, (open_tag, close_tag) in zip(cells, words, brackets, strict=True):
        cell += (open_tag, word, close_tag)
    for _, _, right, name in reversed(tags):
        cells[-right].append(f"</{name}>")
    return f"<SENT>{''.join(chain.from_iterable(cells))}</SENT>"
