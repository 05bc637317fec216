"""The tags that a dependency tree puts around the tokens of one sentence."""

from collections.abc import Callable, Collection, Iterable

from spacy.symbols import ADP, AUX, NOUN, PROPN, VERB

# (layer, first token, negated last token, name), so that outer tags sort first.
type Tag = tuple[int, int, int, str]
RELATION, NEGATION, PHRASE, ENTITY, GAZETTEER = range(5)

RELATIONS = (
    *("nsubj", "nsubjpass", "dobj", "pobj", "appos"),
    *("csubj", "dative", "attr", "acomp", "ccomp", "xcomp", "pcomp"),
)
# The parts of tag names that come from no word and no label of the Doc.
FIXED_NAMES = ("SENT", "NEG", "DNP", "DVP", "GAZ", "X", "prep", "pobj")

_UNIVERSAL = {"obj": "dobj", "iobj": "dative", "nsubj:pass": "nsubjpass", "aux:pass": "auxpass"}
_GERMAN = {"sb": "nsubj", "oa": "dobj", "da": "dative", "app": "appos", "ng": "neg", "pnc": "flat"}
_ENGLISH_NAMES = _UNIVERSAL | _GERMAN
_NOUNS = frozenset([NOUN, PROPN])
_NAME_PARTS = frozenset(["compound", "flat", "fixed"])
_AUXILIARIES = frozenset(["aux", "auxpass", "cop"])
_MARKER_RELATIONS = frozenset(["neg", "det", "advmod", "case"])
_PREPOSITIONAL = frozenset(["prep", "agent", "dative"])


def get_relation_name(label: str) -> str:
    """Convert a Universal Dependencies or German label to spaCy's English scheme."""
    name = label.partition(":")[0]
    return _ENGLISH_NAMES.get(label) or _ENGLISH_NAMES.get(name, name)


def build_tree_tags(
    lowers: list[str],
    poses: list[int],
    deps: list[str],
    parents: list[int],
    head_words: list[str],
    visible: list[int] | range,
    is_negative: Callable[[int], bool],
    relations: Collection[str],
) -> list[Tag]:
    """Return the tags of one sentence.

    `visible` has the indices of the non-blank tokens. In `parents`, a root is its own parent.
    """
    lefts, rights = (
        _find_subtree_edges(parents, visible),
        _find_subtree_edges(parents, reversed(visible)),
    )
    negated = set()
    markers: dict[int, list[int]] = {}
    for i in [i for i, dep in enumerate(deps) if dep in _MARKER_RELATIONS and parents[i] != i]:
        dep, parent = deps[i], parents[i]
        if dep == "case":
            if poses[i] == ADP and deps[parent] in ("obl", "nmod") and lefts[i] >= 0:
                markers.setdefault(parent, []).append(i)
        elif dep == "neg" or (dep == "det" and lowers[i] in ("no", "neither")) or is_negative(i):
            negated.add(parent)

    tags: list[Tag] = []
    add_tag = tags.append
    for i, (dep, pos, left, right) in enumerate(zip(deps, poses, lefts, rights, strict=True)):
        if left < 0:
            continue
        if dep in relations:
            add_tag((RELATION, left, -right, f"{dep}_{head_words[i]}"))
        if dep in _PREPOSITIONAL and (pos == ADP or dep == "prep"):
            add_tag((RELATION, left, -right, f"prep_{lowers[i]}_{head_words[i]}"))
        elif i in markers:
            # Universal Dependencies attach the preposition to its noun: invert that arc.
            preposition = lowers[markers[i][0]]
            add_tag((RELATION, left, -right, f"prep_{preposition}_{head_words[i]}"))
            after = max([rights[m] + 1 for m in markers[i] if rights[m] < i], default=left)
            before = min([lefts[m] - 1 for m in markers[i] if lefts[m] > i], default=right)
            left, right = after, before
            if "pobj" in relations:
                add_tag((RELATION, left, -right, f"pobj_{preposition}"))
        if i in negated:
            add_tag((NEGATION, left, -right, f"NEG_{lowers[i]}"))
        if pos in _NOUNS:
            if dep not in _NAME_PARTS:
                add_tag((PHRASE, left, -right, f"DNP_{lowers[i]}"))
        elif pos == VERB or (pos == AUX and dep not in _AUXILIARIES):
            add_tag((PHRASE, left, -right, f"DVP_{lowers[i]}"))
    return tags


def _find_subtree_edges(parents: list[int], order: Iterable[int]) -> list[int]:
    """Return for each token the first index of `order` in its subtree, or -1, in linear time."""
    edges = [-1] * len(parents)
    for token in order:
        node = token
        while edges[node] < 0:
            edges[node] = token
            node = parents[node]
    return edges
