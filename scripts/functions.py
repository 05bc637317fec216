"""This project's own labelling functions. configs/labeller.cfg uses them by name."""

import spacy


@spacy.registry.misc("organisation_endings.v1")
def make_organisation_endings(endings: list[str]):
    def find(doc):
        """Capitalised words that lead up to an ending such as "Bank" or "Ltd."."""
        for token in doc:
            if token.text in endings:
                start = token.i
                while start and doc[start - 1].is_title and not doc[start - 1].is_stop:
                    start -= 1
                if start < token.i:
                    yield start, token.i + 1, "ORG"

    return find
