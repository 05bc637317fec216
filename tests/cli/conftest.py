from pathlib import Path

import pytest
from weasel.cli.run import project_run


@pytest.fixture
def run_step(weak, spacy_command, capsys):
    """`spacy project run`, with variables. `spacy_command` keeps its steps in this process."""

    def run_step(step, **variables):
        overrides = {f"vars.{name}": value for name, value in variables.items()}
        capsys.readouterr()
        project_run(Path(), step, overrides=overrides)
        return capsys.readouterr().out

    return run_step
