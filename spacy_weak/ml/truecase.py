"""Restores the case of uppercase or lowercase text, for models that rely on case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

from spacy.tokens import Doc

from ..errors import WeakError
from ..tokens.doc_utils import get_sentence_offsets, get_text
from ..util.files import get_file_type, read_json, read_json_lines, read_lines

NAME_WEIGHT = 2  # names are more frequent among unknown words than in the sample
_WORD = re.compile(r"(?<!\w)(?<!\w['’])[^\W\d_]+(?!\w)")
_SENTENCE_BREAK = re.compile(r"[.!?:]\s+|\n")


def estimate_forms(texts: Iterable[str]) -> dict[str, str]:
    """Return each word's most frequent form, ignoring sentence-initial words."""
    counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for text in texts:
        for sentence in _SENTENCE_BREAK.split(text):
            if not sentence.isupper():
                for word in _WORD.findall(sentence)[1:]:
                    counts[word.lower()][word] += 1
    return _select_frequent_forms(counts)


def read_forms(path: Path) -> dict[str, str]:
    """Read forms from texts (plain, or JSON Lines with `text`) or `{word: {form: frequency}}`."""
    if get_file_type(path) == "json":
        try:
            return _select_frequent_forms(read_json(path))
        except (AttributeError, TypeError, ValueError) as error:
            if isinstance(error, WeakError):
                raise
            raise WeakError(f'{path}: expected {{"oslo": {{"Oslo": 9, "oslo": 1}}}}.') from None
    return estimate_forms(
        _read_record_texts(path) if get_file_type(path) == "jsonl" else read_lines(path)
    )


def _read_record_texts(path: Path) -> Iterator[str]:
    for line, record in read_json_lines(path):
        if not isinstance(record, dict) or not isinstance(record.get("text"), str):
            raise WeakError(f'{path}, line {line}: expected a record such as {{"text": "..."}}.')
        yield record["text"]


def _select_frequent_forms(counts: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """Return the form of each word, and "" for each suffix of mostly lowercase words."""
    forms = {
        word.lower(): max(sorted(form_counts), key=form_counts.__getitem__)
        for word, form_counts in counts.items()
    }
    lowercase_margins: Counter[str] = Counter()
    for word, form in forms.items():
        lowercase_margins[_get_suffix(word)] += 1 if form.islower() else -NAME_WEIGHT
    return forms | {suffix: "" for suffix, count in lowercase_margins.items() if count > 1}


def _get_suffix(word: str) -> str:
    return f"-{word[-3:]}"


def truecase_text(doc: Doc, forms: Mapping[str, str]) -> str:
    """Return the truecased text, with unchanged offsets. Lines in mixed case are unchanged."""
    text = get_text(doc)
    starts = [doc[start].idx for start in get_sentence_offsets(doc)[1:-1]]
    sentences = (text[start:end] for start, end in pairwise([0, *starts, len(text)]))
    lines = (line for sentence in sentences for line in sentence.splitlines(keepends=True))
    return "".join(_restore_case(x, forms) if x.isupper() or x.islower() else x for x in lines)


def _restore_case(line: str, forms: Mapping[str, str]) -> str:
    def restore_word(match: re.Match[str]) -> str:
        word = match[0].lower()
        form = forms.get(word) or (word if _get_suffix(word) in forms else word.capitalize())
        form = form[0].upper() + form[1:] if match.start() == first else form
        return form if len(form) == len(match[0]) else match[0]

    lower = line.lower() if len(line.lower()) == len(line) else line
    first = first_word.start() if (first_word := _WORD.search(lower)) else 0
    return _WORD.sub(restore_word, lower)
