"""CoNLL and its relatives: a word and its tag on each line, or spaCy's word|tag sentences."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

from ...errors import WeakError
from ...tokens.labels import is_tag
from ...util.files import Location, add_location, read_lines
from ..annotation import BARE_TAGS, MISSING_TAG, NO_LABELS, RecordFields, RecordSchema, decode_tags

DOCUMENT_START = "-DOCSTART-"
_LABEL_STUDIO_CELLS = ["-X-", "_"]
_METADATA_COMMENT = re.compile(r"# ?[\w .-]+ =( |$)")  # "# text = ...", as in CoNLL-U

type ConllRow = tuple[int, str, str]  # line number, word, tag


def read_conll(
    path: Path, encoding: str | None, schema: RecordSchema
) -> Iterator[tuple[Location, RecordFields]]:
    """Yield plain records. `schema.label_key` is the number of the tag column, counted from 1."""
    columns = _Columns(path, encoding, schema.label_key)
    sentences: list[list[ConllRow]] = [[]]
    for line_number, line, cells in _read_cells(path, encoding):
        starts_document = line.lstrip().startswith(DOCUMENT_START)
        if cells and not starts_document:
            if not columns.is_comment(line, cells):
                sentences[-1].append(
                    (line_number, *columns.get_word_and_tag(line_number, line, cells))
                )
        elif starts_document or not columns.has_documents:
            yield from _make_record(path, sentences, schema)
            sentences = [[]]
        else:
            sentences.append([])
    yield from _make_record(path, sentences, schema)


def _read_cells(path: Path, encoding: str | None) -> Iterator[tuple[int, str, list[str]]]:
    """Yield the cells of each word, and no cells at the end of a sentence."""
    # A file of word|tag has a sentence a line, unless no line has two words.
    is_sentence_per_line = any(
        len(_split_piped_words(line)) > 1 for line in read_lines(path, encoding)
    )
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if words := _split_piped_words(line):
            yield from ((line_number, "", cells) for cells in words)
            if is_sentence_per_line:
                yield line_number, "", []
        elif "\t" in line.rstrip():
            yield line_number, line, [cell.strip() for cell in line.rstrip().split("\t")]
        else:
            yield line_number, line, line.split()


def _split_piped_words(line: str) -> list[list[str]]:
    if "|" not in line:
        return []
    words = [word.rsplit("|", 2) for word in line.split()]
    return words if all(len(cells) > 1 and _is_tag(cells[-1]) for cells in words) else []


@lru_cache(maxsize=10_000)
def _is_tag(cell: str) -> bool:
    return cell == MISSING_TAG or is_tag(cell)


class _Columns:
    """The word column and the tag column, detected from the whole file."""

    def __init__(self, path: Path, encoding: str | None, column: str | None) -> None:
        self.path = path
        widths: Counter[int] = Counter()
        tags: defaultdict[int, Counter[str]] = defaultdict(Counter)  # by column, from the right
        numbered_count = start_count = label_studio_count = 0
        for _, line, cells in _read_cells(path, encoding):
            if line.lstrip().startswith(DOCUMENT_START):
                start_count += 1
            elif cells and not line.startswith("#"):
                widths[len(cells)] += 1
                numbered_count += cells[0].isdecimal() and len(cells) > 2
                label_studio_count += cells[-3:-1] == _LABEL_STUDIO_CELLS
                for index in range(1 - len(cells), 0):
                    if _is_tag(cells[index]):
                        tags[index][cells[index]] += 1
        row_count = widths.total()
        self.width = max(widths, key=lambda width: (widths[width], width), default=2)
        self.word_index = int(numbered_count == row_count > 0 and not label_studio_count)
        # Label Studio writes one -DOCSTART- for all tasks, and a blank line after each.
        min_start_count = 1 if label_studio_count < row_count else 2
        self.has_documents = start_count >= min_start_count
        self.tag_index = self._select_tag_column(tags, row_count)
        if column and column != NO_LABELS:
            if not (column.isdecimal() and self.word_index + 1 < int(column) <= self.width):
                raise WeakError(
                    f"{path}: --label-key is {column!r}. For CoNLL, give the number of the tags' "
                    f"column, from {self.word_index + 2} to {self.width}."
                )
            self.tag_index = int(column) - 1 - self.width

    def _select_tag_column(self, tags: dict[int, Counter[str]], row_count: int) -> int:
        """Select the last column with entities. In a numbered file, later ones are nested."""
        candidates = [
            index
            for index, counts in sorted(tags.items())
            if index > self.word_index - self.width
            and 2 * counts.total() > row_count
            and set(counts) != {MISSING_TAG}
            and (index == -1 or counts.keys().isdisjoint(("B-NP", "I-NP")))  # not chunks
        ]
        empty = [
            x
            for x in candidates
            if sum(tags[x][tag] for tag in ("O", "o", MISSING_TAG)) == row_count
        ]
        candidates = [index for index in candidates if index not in empty] or candidates
        return -1 if not candidates else candidates[0] if self.word_index else candidates[-1]

    def _has_tag(self, cells: list[str]) -> bool:
        return _is_tag(cells[self.tag_index]) or cells[self.tag_index] in BARE_TAGS

    def is_comment(self, line: str, cells: list[str]) -> bool:
        if not line.startswith("#"):
            return False
        if self.word_index or len(cells) <= -self.tag_index or not self._has_tag(cells):
            return True
        return len(cells) > self.width or bool(_METADATA_COMMENT.match(line))

    def get_word_and_tag(self, line_number: int, line: str, cells: list[str]) -> tuple[str, str]:
        if line[:1].isspace() and len(cells) == self.width - 1:
            cells = ["", *cells]  # the word is a space
        if len(cells) <= self.word_index - self.tag_index or not self._has_tag(cells):
            problem = "expected a word and then a tag such as O, B-ORG or I-ORG"
        elif len(cells) > self.width and line and "\t" not in line:
            problem = f"expected {self.width} columns, with tabs between them if a word has a space"
        else:
            return cells[self.word_index], cells[self.tag_index]
        raise WeakError(f"{self.path}, line {line_number}: {problem}, not {line.strip()[:80]!r}.")


def _make_record(
    path: Path, sentences: list[list[ConllRow]], schema: RecordSchema
) -> Iterator[tuple[Location, RecordFields]]:
    words: list[str] = []
    starts: list[bool] = []
    spans = []
    for sentence in filter(None, sentences):
        sentence_words = [word for _, word, _ in sentence if word]
        offsets = list(accumulate((bool(word) for _, word, _ in sentence), initial=len(words)))
        tags = [tag for _, _, tag in sentence if schema.label_key != NO_LABELS]
        try:
            decoded = decode_tags("the tag column", tags, schema.span_label)
        except WeakError as error:
            raise add_location(error, Location(path, sentence[0][0])) from None
        spans += [
            [offsets[a], offsets[b], label] for a, b, label in decoded if offsets[a] < offsets[b]
        ]
        words += sentence_words
        starts += [index == 0 for index in range(len(sentence_words))]
    if words:
        first_line = next(filter(None, sentences))[0][0]
        gold = {} if schema.label_key == NO_LABELS else {"spans": spans}
        yield Location(path, first_line), {"words": words, "sentence_starts": starts, **gold}
