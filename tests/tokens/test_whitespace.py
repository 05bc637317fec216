import pytest
import spacy
from spacy.tokens import Doc

from spacy_weak.tokens.whitespace import get_blank_mask

BLANK_TOKENS = [" ", "\n", "\r\n", "\n\n", "\t", "\xa0", "\u3000", "\u200b", "\ufeff\n", "\xad"]


@pytest.mark.parametrize("blank", BLANK_TOKENS)
def test_get_blank_mask_marks_only_blank_tokens(blank):
    doc = Doc(spacy.blank("en").vocab, words=["Tom", blank, f"{blank}Baker", "é", "."])
    assert get_blank_mask(doc).tolist() == [False, True, False, False, False]


def test_get_blank_mask_empty_doc_is_empty():
    assert get_blank_mask(spacy.blank("en")("")).shape == (0,)
