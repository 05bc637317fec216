"""Finds names by capitalization, tags and context, and labels the names of other sources."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial

from spacy.attrs import DEP, HEAD
from spacy.tokens import Doc, Span, Token
from spacy.util import registry
lazy from cleanco.termdata import terms_by_type

from ...errors import import_extra
from ...functions.heuristics import TokenRuns
from ...matcher.grammar import Grammar, TokenClasses
from ...matcher.normalization import normalize_text
from ...tokens.doc_utils import (
    get_sentence_word_offsets,
    hash_string,
    read_attribute,
    require_annotation,
)
from ...tokens.labels import is_veto
from ...tokens.votes import Vote, read_votes
from ...tokens.whitespace import (
    get_lexeme,
    get_word_index,
    read_lexical_attribute,
    remove_invisible,
)
from ...util.cache import WordCache
from .lists import read_word_list

_NAME_LOCALES = (
    *("en_US", "en_GB", "en_IE", "en_IN", "en_KE", "en_NG", "en_NZ", "en_PK"),
    *("de_DE", "es_ES", "fr_FR", "it_IT", "nl_NL", "no_NO", "pl_PL", "pt_BR", "sv_SE"),
)
_PARTICLES = "de|del|della|der|den|di|da|du|la|le|van|von|ter|bin|ibn|al|el"
# Titles only before a full name: "General Electric" is no person.
_RANKS = "General|Major|Justice|Private|Director"
_WORD = "(?: <name|common> (?: <hyphen> <name|common|title> )* )"


_LEADING_HEADS = {"Cape", "Fort", "Lake", "Mount", "Operation", "Port", "River"}
_normalized_words = WordCache(partial(normalize_text, case_sensitive=True))


def _is_capitalized(word: str) -> bool:
    """Return True for "Oslo" and "NATO", and also for "eBay" and "d'Artagnan"."""
    return word[:1].isalpha() and word[:3] != word[:3].lower()


def _is_listed(name: str, word: str) -> bool:
    return word.removesuffix(".") in read_word_list(name)


def _is_head(word: str) -> bool:
    """Return True for a word that determines a name's type, such as "University" or "River"."""
    return any(
        word in read_word_list(f"{category}_heads")
        for category in ("organization", "place", "event")
    )


def _is_function_word(word: str) -> bool:
    return (
        word.istitle()
        and not word.endswith(".")
        and word.lower() in read_word_list("function_words")
    )


_NAME_CLASSES: TokenClasses = {
    "title": partial(_is_listed, "titles"),
    "common": _is_head,
    "calendar": partial(_is_listed, "calendar"),
    "function": _is_function_word,
    "name": _is_capitalized,
    "particle": _PARTICLES,
    "hyphen": "-",
    "ampersand": "&",
    "of": "of",
    "the": "the",
    "dot": r"\.",
    "comma": ",",
}


def _is_name_word(word: str) -> bool:
    word = remove_invisible(word)
    return _is_capitalized(word) and not (
        _is_function_word(word) or _is_listed("calendar", word) or _is_listed("titles", word)
    )


_name_words = WordCache(_is_name_word)


@registry.misc("spacy_weak.CapitalizedNames.v1")
class CapitalizedNames(Grammar):
    """Runs of capitalized words. With `connectors`, "Bank of Norway" is one name."""

    def __init__(self, label: str = "ENT", connectors: bool = True) -> None:
        links = "<particle>{1,2} | <ampersand>" + (" | (?<= <common> ) <of> <the>?" * connectors)
        word = f"(?: {_WORD} | <title|rank> (?= <common> ) | <rank> (?! <name>{{2}} ) )"
        numbered = "(?: <nth> (?= <name>{0,3} <common> ) )?"  # "5th Avenue"
        token_classes = {"rank": _RANKS, "nth": r"\d+(?:st|nd|rd|th)", **_NAME_CLASSES}
        super().__init__(token_classes, f"{numbered} {word} (?: (?: {links} )? {word} )*", label)

    def __call__(self, doc: Doc) -> list[Vote]:
        votes = super().__call__(doc)
        if not votes:
            return votes
        # Every sentence-initial word is capitalized, so it needs other evidence.
        word_index = get_word_index(doc)
        indices, votes = word_index.token_indices, word_index.to_word_spans(votes)
        words = word_index.select_words(read_lexical_attribute(doc, "ORTH"))
        starts, strings = set(get_sentence_word_offsets(doc)), doc.vocab.strings
        starts.update(a for a, _, _ in votes if a and strings[words[a - 1]].strip() in ("", *".!?"))
        inside = {words[i] for a, b, _ in votes for i in range(a, b) if i not in starts}
        present = set(words)
        selected = []
        for start, end, label in votes:
            is_initial = start in starts and words[start] not in inside
            if is_initial and (token := get_lexeme(doc[indices[start]])).is_title:
                is_common_word = token.lower in present or token.lower_.endswith(
                    ("ing", "ly", "ed")
                )
                if end == start + 1:
                    continue
                if is_common_word and _is_name_word(strings[words[start + 1]]):
                    start += 1
            selected.append((start, end, label))
        return word_index.to_token_spans(selected)


@registry.misc("spacy_weak.ProperNouns.v1")
class ProperNouns(TokenRuns):
    """Runs of tokens tagged as proper nouns, less titles, months and weekdays."""

    def __init__(self, label: str = "ENT") -> None:
        super().__init__({"POS": "PROPN"}, label, gaps=["-", "&"])

    def __call__(self, doc: Doc) -> list[Vote]:
        return _trim_to_names(doc, super().__call__(doc))


@registry.misc("spacy_weak.Compounds.v1")
class Compounds:
    """Capitalized words that the parser joins into a compound."""

    def __init__(self, label: str = "ENT") -> None:
        self.label = label

    def __call__(self, doc: Doc) -> list[Vote]:
        require_annotation(doc, "DEP", "The compound detector")
        relations, heads = doc.to_array([DEP, HEAD]).T
        votes: list[Vote] = []
        for start in (relations == hash_string("compound")).nonzero()[0].tolist():
            end = start + 1 + int(heads.view("int64")[start])
            if votes and start < votes[-1][1]:
                votes[-1] = (votes[-1][0], max(end, votes[-1][1]), self.label)
            elif start < end:
                votes.append((start, end, self.label))
        return [vote for vote in _trim_to_names(doc, votes) if vote[1] - vote[0] > 1]


def _trim_to_names(doc: Doc, votes: Sequence[Vote]) -> list[Vote]:
    is_name = _name_words(read_attribute(doc), doc.vocab.strings) if votes else []
    trimmed = []
    for start, end, label in votes:
        if indices := [index for index in range(start, end) if is_name[index]]:
            trimmed.append((indices[0], indices[-1] + 1, label))
    return trimmed


@registry.misc("spacy_weak.Honorifics.v1")
def make_honorific_grammar(label: str = "PERSON") -> Grammar:
    """Match the name after a title such as "Dr." or "Senator"."""
    pattern = """
        (?: <short> <dot>? | <title> | <rank> (?= <name>{2} ) )
        (?P<select> <name> (?: <particle>{0,2} <hyphen>? <name> ){0,3} )
        (?! <name|common> )
    """
    # A title such as "Mr" may lose its dot to the tokenizer, but "the King." ends a sentence.
    token_classes = {
        "short": "Mr|Mrs|Ms|Mx|Dr|Prof|Rev|Sgt|Capt|Lt|Col|Gen|Sen|Rep|Gov|Hon",
        **_NAME_CLASSES,
    }
    return Grammar({"rank": _RANKS, **token_classes}, pattern, label)


@cache
def _load_first_names() -> set[str]:
    modules = (import_extra(f"faker.providers.person.{x}", "english") for x in _NAME_LOCALES)
    names = {name for module in modules for name in module.Provider.first_names if len(name) > 1}
    names -= read_word_list("nationalities")
    return {name for name in names if _is_name_word(name) and not _is_head(name)}


def _is_first_name(extra_names: frozenset[str], word: str) -> bool:
    return word in _load_first_names() or word in extra_names


@registry.misc("spacy_weak.FirstNames.v1")
def make_full_name_grammar(label: str = "PERSON", names: Sequence[str] = ()) -> Grammar:
    """Match a known first name, or one of `names`, and the capitalized words after it."""
    pattern = """
        (?<! <name|common|first> ) <first> (?: <particle>{0,2} <hyphen>? <name|first> ){1,3}
        (?! <name|common|first> )
    """
    first = partial(_is_first_name, frozenset(names))
    return Grammar({"rank": _RANKS, "first": first, **_NAME_CLASSES}, pattern, label)


def _is_legal_term(terms: frozenset[str], word: str) -> bool:
    # "as" and "Da" are legal forms too, but only "AS" or "A.S." reads as one.
    is_distinctive = len(word) > 2 or word.isupper() or word in ("Co", "Oy")
    letters = word.lower().replace(".", "")
    return (
        letters in terms
        and is_distinctive
        and (not word.islower() or letters in ("plc", "ltd", "inc"))
    )


@registry.misc("spacy_weak.LegalSuffixes.v1")
def make_legal_suffix_grammar(label: str = "ORG", suffixes: Sequence[str] = ()) -> Grammar:
    """Match a name that ends in a legal form such as "Inc." or "GmbH", or in one of `suffixes`."""
    known_terms = [term for terms in terms_by_type.values() for term in terms if term != "private"]
    terms = frozenset(term.lower().replace(".", "") for term in [*known_terms, *suffixes])
    word = "<name|common|title>"
    pattern = f"""
        {word} (?: <hyphen|ampersand|particle>? {word} ){{0,7}} <comma|ampersand>? <legal>+
    """
    return Grammar({"legal": partial(_is_legal_term, terms), **_NAME_CLASSES}, pattern, label)


@registry.misc("spacy_weak.QuotedTitles.v1")
def make_quoted_title_grammar(label: str = "MISC") -> Grammar:
    """Match words in title case between quotation marks, such as the titles of songs."""
    token_classes: TokenClasses = {
        "quote": "[\"“”]|``|''",
        "name": _is_capitalized,
        "small": r"an?|and|at|by|for|from|in|of|on|or|the|to|with|\d+|['’]\w+|n['’]t|[-&:]",
        "comma": "[,.]",
        "mark": "[!?]",
    }
    pattern = """
        <quote> (?P<select> <name> (?: <name|small|comma>{0,12} <name> )? <mark>? ) <comma>? <quote>
    """
    return Grammar(token_classes, pattern, label)


def _is_whole_name(span: Span) -> bool:
    doc, words = span.doc, get_word_index(span.doc)
    indices = words.token_indices
    start, end = words.to_word_offset(span.start), words.to_word_offset(span.end)
    for inner, outer in ((start, start - 1), (end - 1, end)):
        if start < end and 0 <= outer < len(indices) and _is_name_word(doc[indices[outer]].text):
            left, right = sorted((indices[inner], indices[outer]))
            if not any(doc[index].is_sent_start for index in range(left + 1, right + 1)):
                return False
    return start < end and any(_is_name_word(doc[indices[i]].text) for i in (start, end - 1))


@registry.misc("spacy_weak.WholeName.v1")
def make_whole_name_filter() -> Callable[[Span], bool]:
    """Return a filter for capitalized spans that are not part of a longer capitalized name."""
    return _is_whole_name


@registry.misc("spacy_weak.HeadWords.v1")
class HeadWords:
    """Labels another source's names by their head: "Yale University", "Bank of Italy"."""

    def __init__(self, source: str, heads: Mapping[str, Sequence[str]]) -> None:
        self.reads = [source]
        self.heads = {
            normalize_text(word, True): label for label, words in heads.items() for word in words
        }

    def __call__(self, doc: Doc) -> list[Vote]:
        word_index = get_word_index(doc)
        words = word_index.select_words(_normalized_words(read_attribute(doc), doc.vocab.strings))
        votes = []
        for start, end, source_label in word_index.to_word_spans(read_votes(doc, self.reads[0])):
            if end - start > 1 and not is_veto(source_label):
                stop = next((i for i in range(start + 1, end) if words[i] == "of"), end)
                head = words[stop - 1]
                if head not in self.heads and words[start] in _LEADING_HEADS:
                    head = words[start]
                if head in self.heads:
                    votes.append((start, end, self.heads[head]))
        return word_index.to_token_spans(votes)


@registry.misc("spacy_weak.Descriptions.v1")
class Descriptions:
    """Labels another source's names by a noun: "Zorp is a village", "the singer Quill"."""

    def __init__(self, source: str, nouns: Mapping[str, Sequence[str]]) -> None:
        self.reads = [source]
        self.nouns = {
            normalize_text(word.lower(), True): label
            for label, words in nouns.items()
            for word in words
        }

    def __call__(self, doc: Doc) -> list[Vote]:
        require_annotation(doc, "DEP", "Reading descriptions")
        votes = []
        for span in doc.spans[self.reads[0]]:
            if not is_veto(span.label_):
                for noun in _iter_describing_nouns(span.root):
                    label = self.nouns.get(normalize_text(noun.text, True))
                    if label and not span.start <= noun.i < span.end:
                        votes.append((span.start, span.end, label))
        return votes


def _iter_describing_nouns(name: Token) -> Iterator[Token]:
    relation = name.dep_
    if relation == "appos":
        yield name.head
    elif relation == "nsubj":
        yield from (child for child in name.head.rights if child.dep_ == "attr")
    for child in name.children:
        if child.dep_ in ("appos", "compound", "nmod"):
            yield child
