"""The class aggregators' factories and label models. The models are imported on first use."""

from collections.abc import Callable

from spacy.language import Language
from spacy.util import registry

from ...errors import validate_choice
from ...ty import AGGREGATOR_DEFAULTS, FITTING_DEFAULTS, MakeModel
lazy from ...models.classes.bayes import NaiveBayes
lazy from ...models.classes.majority import ClassMajority
lazy from ...models.classes.multinomial import MultinomialBayes
lazy from .aggregator import ClassAggregator

_CLASS_DEFAULTS = {
    **AGGREGATOR_DEFAULTS,
    "default_label": None,
    "units": None,
    "threshold": 0.0,
    "scorer": {"@scorers": "spacy_weak.class_scorer.v1"},
}
_CLASS_SCORES = {"cats_score": 1.0, "cats_f_per_type": None}


@registry.misc("spacy_weak.NaiveBayes.v1")
def get_naive_bayes() -> MakeModel:
    return NaiveBayes


@registry.misc("spacy_weak.MultinomialBayes.v1")
def get_multinomial_bayes() -> MakeModel:
    return MultinomialBayes


@Language.factory(
    "weak_naive_bayes",
    assigns=["doc.cats"],
    default_config={
        **_CLASS_DEFAULTS,
        **FITTING_DEFAULTS,
        "emissions": "rates",
        "n_iter": 10,
        "prior": "auto",
        "margin": 0.02,
    },
    default_score_weights=_CLASS_SCORES,
)
def make_naive_bayes(
    nlp: Language,
    name: str,
    labels: list[str],
    label_groups: dict[str, list[str]],
    sources: list[str] | None,
    weights: dict[str, float],
    multilabel: bool,
    exclusive_labels: list[list[str]],
    default_label: str | None,
    units: str | None,
    threshold: float,
    scorer: Callable | None,
    label_model: Callable | None,
    dependencies: dict[str, list[str]],
    gamma: float,
    n_iter: int,
    use_text: bool,
    emissions: str,
    prior: str | dict[str, float],
    margin: float,
) -> "ClassAggregator":
    config = dict(locals())
    models = {
        "rates": get_naive_bayes,
        "multinomial": get_multinomial_bayes,
    }
    validate_choice("emissions", config.pop("emissions"), models)
    config["label_model"] = label_model or models[emissions]()
    return ClassAggregator(**config)


@Language.factory(
    "weak_class_majority",
    assigns=["doc.cats"],
    default_config=_CLASS_DEFAULTS,
    default_score_weights=_CLASS_SCORES,
)
def make_class_majority(
    nlp: Language,
    name: str,
    labels: list[str],
    label_groups: dict[str, list[str]],
    sources: list[str] | None,
    weights: dict[str, float],
    multilabel: bool,
    exclusive_labels: list[list[str]],
    default_label: str | None,
    units: str | None,
    threshold: float,
    scorer: Callable | None,
) -> "ClassAggregator":
    return ClassAggregator(label_model=ClassMajority, **locals())
