import pytest

from spacy_weak import WeakError

WEIGHTS = {"good": 1, "superb": 3, "bad": -1, "not bad": 0.5, "okay": 0.2}


def get_label(votes):
    return votes[0].rpartition("/")[2] if votes else None


@pytest.mark.parametrize(
    "config, text, expected",
    [
        ({}, "Good food", "POSITIVE"),
        ({}, "good and bad", None),
        ({}, "superb but bad, bad", "POSITIVE"),
        ({}, "not bad", "POSITIVE"),
        ({"margin": 1}, "good", None),
        ({"margin": 1}, "bad, bad", "NEGATIVE"),
        ({"neutral": "NEUTRAL"}, "food", "NEUTRAL"),
        ({"neutral": "NEUTRAL"}, "", None),
        ({"min_weight": 0.5}, "okay", None),
        ({"center": 0.5, "negative": "NEG"}, "okay", "NEG"),
        ({"after": ["but"]}, "superb, But bad", "NEGATIVE"),
        ({"after": ["but"], "neutral": "NEUTRAL"}, "superb", None),
        ({"negators": ["not", "n't"]}, "It isn't very good", "NEGATIVE"),
        ({"negators": ["not"]}, "not bad", "POSITIVE"),
        ({"negators": ["not"], "negation_window": 1}, "not only good", "POSITIVE"),
    ],
)
def test_lexicon_weights_and_settings_determine_label(add_source, config, text, expected):
    assert get_label(add_source("weak_lexicon", WEIGHTS, **config)(text)) == expected


def test_lexicon_any_labels_match_on_lemmas(add_source, parse_markup):
    get_votes = add_source(
        "weak_lexicon", {"SPORT": ["goal", "win"], "FOOD": {"egg": 1.5}}, lemmas=True
    )
    assert (
        get_label(get_votes(parse_markup("goals won eggs", lemmas=["goal", "win", "egg"])))
        == "SPORT"
    )
    assert get_label(get_votes(parse_markup("won eggs", lemmas=["win", "egg"]))) == "FOOD"


@pytest.mark.parametrize(
    "name, text, settings",
    [
        ("a.txt", "good\t0.5\nbad\t-2\n", {}),
        ("a.csv", "My lexicon 2024\nterm;points\ngood;0,5\nbad;-2\n", {}),
        ("a.csv", "Score,Word\n0.5,good\n-2,bad\n", {}),
        ("a.csv", "word,label\ngood,POSITIVE\nbad,NEGATIVE\n", {}),
        ("a.csv", "word,polarity\ngood,POSITIVE\nbad,NEGATIVE\n", {"label_column": "polarity"}),
        ("a.tsv", "word\tlabel\tweight\ngood\tPOSITIVE\t1\nbad\tNEGATIVE\t1\nbad\tPOSITIVE\t0", {}),
        ("a.tsv", "en\tv\ngood\t1\nbad\t-1\n", {"column": "en", "weight_column": "v"}),
        ("a.json", '{"good": 1, "bad": -1}', {}),
        ("a.jsonl", '{"word": "good", "weight": 1}\n{"word": "bad", "weight": -1}', {}),
    ],
)
def test_lexicon_any_file_format_survives_saving(add_source, write_file, name, text, settings):
    get_votes = add_source("weak_lexicon")
    get_votes.source.initialize(path=write_file(name, text), **settings)
    get_votes.source.from_bytes(get_votes.source.to_bytes())
    assert [get_label(get_votes("good")), get_label(get_votes("bad"))] == ["POSITIVE", "NEGATIVE"]


def test_lexicon_path_by_label_labels_entries(add_source, write_file):
    get_votes = add_source("weak_lexicon")
    get_votes.source.initialize(
        path={"UP": write_file("a.txt", "good\nword"), "DOWN": [write_file("b.txt", "bad")]}
    )
    assert [get_label(get_votes("good")), get_label(get_votes("bad"))] == ["UP", "DOWN"]


@pytest.mark.parametrize(
    "text, message",
    [
        ("good\t1\nbad\tlow\n", "line 2: the weight 'low'"),
        ("good\tNaN\nbad\t1\n", "line 1"),
        ("word,weight\ngood,\nbad,1\n", "line 2"),
        ("word,weight\na,1\nb,2\nc,0.5\nTotal,3.5\n", "line 5: this row is the sum"),
        ("good\nbad\n", "set `label`"),
    ],
)
def test_add_file_invalid_weights_raise(add_source, write_file, text, message):
    with pytest.raises(WeakError, match=message):
        add_source("weak_lexicon").source.add_file(write_file("a.txt", text))
