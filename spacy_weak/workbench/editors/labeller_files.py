"""Finds the rule files of a labeller's sources."""

from spacy.language import Language

from ...matcher import entries
from ...pipeline.sources.etf_matcher import EtfMatcher
from ...pipeline.sources.examples import SimilarPhrases, SimilarTexts
from ...pipeline.sources.gazetteer import Gazetteer
from ...pipeline.sources.patterns import MatcherSource, RegexSource
from ..responses import RuleType
from .entry_files import EntryFile
from .etf_files import EtfFile
from .rule_files import RuleFile

_RULE_TYPES: dict[type, RuleType] = {
    Gazetteer: "words",
    RegexSource: "regex",
    MatcherSource: "tokens",
    EtfMatcher: "etf",
    SimilarPhrases: "examples",
    SimilarTexts: "examples",
}


def find_rule_files(nlp: Language) -> list[RuleFile]:
    """Return the files that the [initialize] block names for the rule-based sources of `nlp`."""
    rule_files: list[RuleFile] = []
    initial_settings = nlp.config.interpolate()["initialize"]["components"]
    for name, pipe in nlp.pipeline:
        settings, rule_type = dict(initial_settings.get(name, {})), _RULE_TYPES.get(type(pipe))
        if rule_type:
            file_class = EtfFile if rule_type == "etf" else EntryFile
            paths = entries.get_labelled_paths(settings.get("path"), settings.get("label"))
            rule_files += [
                file_class(name, rule_type, path, label, settings) for path, label in paths
            ]
    return rule_files
