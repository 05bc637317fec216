"""Normalizes entries and texts, and splits them into subtokens.

A *subtoken* is a run of letters and digits, or any other single character. A word's tokens depend
on its context ("B." or "B", "."), but its subtokens do not.
"""

import unicodedata
from functools import cache

from spacy.attrs import IDX, IS_SPACE, LENGTH
from spacy.lang.lex_attrs import like_email, like_url
from spacy.tokens import Doc
lazy import regex

from ..tokens.doc_utils import get_text, hash_string

# Spaces separate a symbol from its neighbours: "Acme™" must not become "AcmeTM".
_PUNCTUATION_MAP = str.maketrans(
    {
        **dict.fromkeys("‘’‚‛ʼ′´`", "'"),
        **dict.fromkeys("“”„‟", '"'),
        **dict.fromkeys("‐‑−", "-"),
        **dict.fromkeys("‒–—―", " - "),
        **{symbol: f" {symbol} " for symbol in "™℠"},
    }
)
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# Turkish capitals add a dot to the i, and Greek ones drop the accent.
_CHANGED_BY_CASE = r"(?<=i)\u0307|(?<=\p{Greek})\u0301"

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_LETTER = rf"[\w--{_UNSPACED}]"
NEGATION_SUFFIX = "n't"  # the only English clitic that starts with a letter
_SUBTOKEN = rf"""
    {_LETTER}+? (?={NEGATION_SUFFIX})
  | {_LETTER}+ (?: (?<=\d) [.,] \d {_LETTER}* )*
  | \S \p{{M}}*
"""
# A word: "O'Brien", "AT&T", "U.S", "10:30", "C++", but not a final "'s".
_WORD = r"""
    \w+ (?: (?: [-.&@] | '(?![sS]\b) | (?<=\d) [,:/] (?=\d) ) \w+ )* (?: \+\+ | [+\#](?!\w) )?
  | (?<=\w) '[sS]\b
"""


# One split of a token: for each subtoken its hash, and whether a match may start and end with it.
type Segmentation = tuple[tuple[int, bool, bool], ...]


# In these scripts a word can start at any character; Korean attaches particles to names.
_UNSPACED_SCRIPTS = (
    *("Han", "Hiragana", "Katakana", "Bopomofo", "Hangul"),
    *("Thai", "Lao", "Khmer", "Myanmar", "Tibetan"),
)
_SPACED_LETTER = rf"[^\W_{''.join(rf'\p{{scx={script}}}' for script in _UNSPACED_SCRIPTS)}]"
# The words of `_WORD`, except that "1." before a letter is a list number.
_SPACED_WORD = rf"""(?x)
    {_SPACED_LETTER} (?: [\p{{M}}\xad] | {_SPACED_LETTER}
        | (?: [_&@] | (?<!\d)\. | ['’](?![sS]\b) ) {_SPACED_LETTER}
        | (?<=\d) [.．,:/] \d )* (?: \+\+ | [+\#](?!\w) )?
  | \S \p{{M}}+
"""


@cache
def _compile_pattern(pattern: str) -> regex.Pattern:
    return regex.compile(pattern, regex.V1 | regex.VERBOSE)


def normalize_text(text: str, case_sensitive: bool) -> str:
    """Return the canonical form of an entry or token.

    Saved word lists hold hashes of this module's output: a change needs a new format version.
    """
    if text.isascii():
        return (text if case_sensitive else text.lower()).replace("`", "'")
    text = _compile_pattern(_INVISIBLE).sub("", text.translate(_PUNCTUATION_MAP))
    if not case_sensitive:
        text = unicodedata.normalize("NFKD", text).casefold().replace("ı", "i")
        text = _compile_pattern(_CHANGED_BY_CASE).sub("", text)
    return unicodedata.normalize("NFKC", text)


def split_subtokens(normalized: str) -> list[str]:
    if normalized.isascii() and normalized.isalnum():
        return [normalized]
    return _compile_pattern(_SUBTOKEN).findall(normalized)


def make_single_segmentation(text: str) -> Segmentation:
    return ((hash_string(text), True, True),)


def segment_token(token: str, case_sensitive: bool) -> tuple[Segmentation, ...]:
    """Split a token into subtokens. No match starts or ends inside a word, URL or email address."""
    text = normalize_text(token, case_sensitive).strip()
    subtokens = split_subtokens(text)
    if len(subtokens) < 2:
        return (make_single_segmentation(subtokens[0]),) if subtokens else ()
    if like_url(text) or like_email(text):
        words = [(0, len(text))]
    else:
        words = [word.span() for word in _compile_pattern(_WORD).finditer(text)]
    inside = {offset for start, end in words for offset in range(start + 1, end)}
    segmentation, end = [], 0
    for subtoken in subtokens:
        start = text.index(subtoken, end)
        end = start + len(subtoken)
        may_start = start not in inside or text.startswith(NEGATION_SUFFIX, start)
        segmentation.append((hash_string(subtoken), may_start, end not in inside))
    # A token that starts with punctuation may be a symbol such as ":(": one subtoken in entries.
    return (
        (tuple(segmentation),)
        if text[0].isalnum()
        else (tuple(segmentation), make_single_segmentation(text))
    )


def drop_partial_words[T](doc: Doc, spans: list[tuple[int, int, T]]) -> list[tuple[int, int, T]]:
    """Drop the spans that start or end inside a word, if `doc` has a token for each character.

    `spacy.blank("zh")` makes such Docs.
    """
    if not spans or len(doc[spans[0][0]]) > 1:
        return spans
    offsets, lengths, is_space = doc.to_array([IDX, LENGTH, IS_SPACE]).T
    if ((lengths > 1) > is_space).any():
        return spans
    words = regex.finditer(_SPACED_WORD, get_text(doc))
    inside = {offset for word in words for offset in range(word.start() + 1, word.end())}
    starts = [*offsets.tolist(), -1]
    return [span for span in spans if inside.isdisjoint((starts[span[0]], starts[span[1]]))]
