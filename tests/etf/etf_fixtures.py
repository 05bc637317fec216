"""Parses written out in full, so that the tests don't depend on a trained model."""

import spacy
from spacy.tokens import Doc

VOCAB = spacy.blank("xx").vocab
POS = {
    **{"NN": "NOUN", "NNS": "NOUN", "NNP": "PROPN", "IN": "ADP", "JJ": "ADJ", "DT": "DET"},
    **dict.fromkeys(["VB", "VBD", "VBN", "VBZ", "VBP"], "VERB"),
    **{"MD": "AUX", "CD": "NUM", "RB": "ADV", "PRP": "PRON", "_SP": "SPACE"},
}


def make_parsed_doc(*sentences, vocab=None):
    """Build a Doc from tokens `word/TAG/dep/head[/entity]`. Heads are 1-based; the root's is 0."""
    words, tags, poses, deps, heads, ents = [], [], [], [], [], []
    for sentence in sentences:
        first = len(words)
        for token in sentence.split(" "):
            word, tag, dep, head, *entity = token.split("/")
            heads.append(first + int(head) - 1 if int(head) else len(words))
            words.append(word)
            tags.append(tag)
            poses.append("AUX" if dep.startswith(("aux", "cop")) else POS.get(tag, "X"))
            deps.append(dep)
            ents.append(entity[0] if entity else "O")
    return Doc(
        VOCAB if vocab is None else vocab,
        words,
        tags=tags,
        pos=poses,
        deps=deps,
        heads=heads,
        ents=ents,
    )


TABLE_1 = (
    "Indian/NNP/compound/2/B-ORG Army/NNP/nsubj/3/I-ORG arrested/VBD/ROOT/0 "
    "two/CD/nummod/5/B-CARDINAL terrorists/NNS/dobj/3 of/IN/prep/5 "
    "Al-Badr/NNP/compound/9/B-CARDINAL terror/NN/compound/9 outfit/NN/pobj/6 namely/RB/advmod/9 "
    "Zahid/NNP/compound/12/B-PERSON Sheikh/NNP/appos/9/I-PERSON and/CC/cc/12 "
    "Shareefudin/NNP/compound/15/B-PERSON Ahanger/NNP/conj/12/I-PERSON in/IN/prep/3 "
    "connection/NN/pobj/16 with/IN/prep/17 the/DT/det/20 murder/NN/pobj/18 of/IN/prep/20 "
    "Danish/NNP/compound/23/B-NORP Manzoor/NNP/pobj/21/B-PERSON ././punct/3"
)
SLIPPAGE = (
    "Frequent/JJ/amod/2 changes/NNS/nsubj/7 in/IN/prep/2 Tech/NNP/compound/5/B-FAC "
    "Stack/NNP/pobj/3/I-FAC might/MD/aux/7 lead/VB/ROOT/0 to/IN/prep/7 delivery/NN/compound/10 "
    "slippage/NN/pobj/8 ././punct/7"
)
BOUGHT = (
    "Acme/NNP/nsubj/2/B-ORG bought/VBD/ROOT/0 Zorp/NNP/compound/4/B-ORG Labs/NNP/dobj/2/I-ORG "
    "././punct/2"
)

EDGE_CASE_WORDS = [
    *("a", "b", "ab", "no", "Of", "of", "person", "dobj", "AT&T", "<", "a>b", "</NN>", "New York"),
    *(
        "\n",
        "  ",
        "\xa0",
        "x_y",
        "a/b",
        "İs",
        "ıs",
        "is",
        "ſ",
        "s",
        "K",
        "k",
        "ΣΑΣ",
        "ß",
        "猫",
        ".",
    ),
]
DEPS = [
    *("nsubj", "dobj", "obj", "pobj", "prep", "agent", "dative", "neg", "det", "advmod", "aux"),
    *("compound", "conj", "case", "obl", "nmod:poss", "nsubj:pass", "flat:name", "cop"),
]


def make_random_doc(rng, vocab=None):
    """Build a Doc of `EDGE_CASE_WORDS` with random, possibly non-projective trees."""
    heads = []
    for _ in range(rng.randint(1, 3)):
        order = list(range(len(heads), len(heads) + rng.randint(1, 9)))
        heads += order
        rng.shuffle(order)
        for index, token in enumerate(order[1:], 1):
            heads[token] = rng.choice(order[:index])
    ents = []
    for _ in heads:
        inside = [f"I-{ents[-1][2:]}"] * 2 if ents and ents[-1] != "O" else []
        ents.append(rng.choice(["O", "O", "O", "B-PERSON", "B-A <B>", *inside]))

    def sample_values(options):
        return [rng.choice(options) for _ in heads]

    return Doc(
        VOCAB if vocab is None else vocab,
        sample_values(EDGE_CASE_WORDS),
        sample_values([True, False]),
        tags=sample_values(["NN", "VB", "PRP$", "", "a b", "<"]),
        pos=sample_values(["NOUN", "PROPN", "VERB", "AUX", "ADP", "ADP", "PRON", ""]),
        morphs=sample_values(["", "", "Polarity=Neg", "Number=Sing|PronType=Neg"]),
        deps=["ROOT" if head == i else rng.choice(DEPS) for i, head in enumerate(heads)],
        heads=heads,
        ents=ents,
    )
