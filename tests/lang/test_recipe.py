import multiprocessing
import subprocess
import sys
from pathlib import Path

import pytest
import spacy

pytestmark = pytest.mark.slow

CONFIG_PATH = Path(__file__).parents[2] / "configs/english.cfg"
TEXTS = [
    "Dr. Maria Quill paid Zorp Inc. $750 on March 3, 2020. Quill then flew to Norway.",
    "The Bank of Zorp raised its rate by 2% at 3 pm, the Swedish minister said in Lima.",
]


@pytest.fixture
def use_spawn():
    previous_method = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    yield
    multiprocessing.set_start_method(previous_method, force=True)


def test_english_config_assembled_and_fitted_labels_in_subprocesses(
    tmp_path, get_vote_texts, use_spawn
):
    subprocess.run([sys.executable, "-m", "spacy", "assemble", CONFIG_PATH, tmp_path], check=True)
    nlp = spacy.load(tmp_path)
    assert nlp.disabled == ["transformer", "transformer_veto"]
    nlp.get_pipe("weak_hmm").fit(nlp.pipe(TEXTS))
    assert [get_vote_texts(doc, "weak_hmm") for doc in nlp.pipe(TEXTS, n_process=2)] == [
        [
            *("Maria Quill/PERSON", "Zorp Inc./ORG", "$750/MONEY", "March 3, 2020/DATE"),
            *("Quill/PERSON", "Norway/LOC"),
        ],
        ["Bank of Zorp/ORG", "2%/PERCENT", "3 pm/TIME", "Swedish/MISC", "Lima/LOC"],
    ]
