import json
from pathlib import Path

import pytest
import spacy
import typer
from typer.testing import CliRunner

from spacy_weak import WeakError
from spacy_weak.cli.etf import show_etf

pytestmark = pytest.mark.network

ASSETS = Path(__file__).parents[2] / "assets" / "patterns"
ARREST = "Police arrested Zahid Sheikh."


def run_command(*args):
    app = typer.Typer()
    app.command()(show_etf)
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def test_etf_command_with_patterns_prints_etf_and_matches():
    lines = run_command(ARREST, "--patterns", ASSETS / "criminal.toml").output.splitlines()
    assert lines[1] == "    <VBD>arrested </VBD>"
    assert lines[-3:] == [
        "Pattern 6",
        "  selects 'Zahid Sheikh'",
        "  extracts Criminal 'Zahid Sheikh'",
    ]


def test_etf_command_raw_equals_to_etf(en_model):
    from spacy_weak import to_etf

    assert run_command(ARREST, "--raw").output == to_etf(en_model(ARREST)) + "\n"


@pytest.mark.parametrize(("name", "count"), [("risk.toml", 11), ("criminal.toml", 2)])
def test_etf_command_asset_patterns_pass_examples(name, count):
    result = run_command("--patterns", ASSETS / name)
    assert (result.exit_code, result.output) == (0, f"{count} of {count} examples pass.\n")


def test_etf_command_failing_examples_are_listed(tmp_path):
    (tmp_path / "rules.toml").write_text(
        """[[patterns]]
        id = 1
        on = "plain"
        main = '(?P<X>b+)'
        examples = ["a [b](X)", "[a b](X)", "b", "c"]
        counter_examples = ["a", "bb"]
        """
    )
    result = run_command("-p", tmp_path / "rules.toml", "-m", "blank:en")
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        "Pattern 1 fails on 'a b': expected X 'a b', found X 'b'",
        "Pattern 1 fails on 'c': expected a mention, found nothing",
        "Pattern 1 fails on 'bb': expected nothing, found X 'bb'",
        "3 of 6 examples pass.",
    ]


def test_etf_command_saved_pipeline_uses_its_patterns(tmp_path):
    nlp = spacy.blank("en")
    etf = nlp.add_pipe("weak_etf_matcher", name="rooms")
    etf.add_patterns([{"id": 4, "on": "plain", "main": r"(?P<ROOM>\d+)"}])
    nlp.to_disk(tmp_path)
    record = json.loads(run_command("Room 101", "--model", tmp_path, "--records").output)
    assert (record["pattern"], record["mentions"][0]["text"]) == (4, "101")
    with pytest.raises(WeakError, match="Did you mean 'rooms'"):
        run_command("Room 101", "--model", tmp_path, "--component", "room")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-m", "blank:en"], "Give a text"),
        (["a", "-m", "blank:en"], "needs a dependency parse"),
        (["a", "-m", "no_such_model"], "spacy download no_such_model"),
        (["-m", "blank:en", "-p", "absent.toml"], "absent.toml: No such file"),
        ([ASSETS / "risk.toml"], "give it as --patterns"),
    ],
)
def test_etf_command_invalid_arguments_raise(args, message):
    with pytest.raises(WeakError, match=message):
        run_command(*args)
