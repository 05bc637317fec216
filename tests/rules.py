"""Labelling functions that other processes can import."""


def find_titles(doc):
    for token in doc:
        if token.is_title:
            yield token.i, token.i + 1, "PER"


def is_long(span):
    return len(span.text) > 3


def classify_question(doc):
    return "QUESTION" if doc.text.endswith("?") else "OTHER"
