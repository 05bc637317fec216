"""This project's own labelling functions. configs/labeller.cfg uses them by name."""

import spacy


def whereabouts(doc):
    """A function returns a label for the whole text, or None to abstain."""
    words = {token.lower_ for token in doc}
    return "DELIVERY" if words & {"door", "depot", "warehouse", "customs", "van"} else None


@spacy.registry.misc("whereabouts.v1")
def make_whereabouts():
    return whereabouts
