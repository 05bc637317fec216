"""spaCy imports the commands and the factories in every process, so they must import little."""

import subprocess
import sys

import pytest

# An audit hook also records the imports that fail, such as PyTorch's in the tests' subprocesses.
SCRIPT = """
import sys
import spacy

sys.addaudithook(lambda event, arguments: event == "import" and print(arguments[0]))
import spacy_weak.cli.app
spacy.blank("en")
"""


@pytest.mark.slow
def test_commands_and_factories_import_no_heavy_library():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    packages = {module.partition(".")[0] for module in output.split()}
    assert "spacy_weak" in packages
    assert not packages & {"torch", "transformers", "sklearn", "hmmlearn", "uvicorn", "dask"}
