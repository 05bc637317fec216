"""The fallback from a pretrained encoder to spaCy's CNN."""

from collections.abc import Callable

from spacy.language import Language
from spacy.util import registry

from ..ml.checkpoints import has_extra

_CNN_CONFIG = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    "width": 96,
    "depth": 4,
    "embed_size": 2000,
    "window_size": 1,
    "maxout_pieces": 3,
    "subword_features": True,
    "pretrained_vectors": None,
}


@registry.callbacks("spacy_weak.Fallback.v1")
def make_fallback() -> Callable[[Language], Language]:
    """Make an `[initialize.before_init]` callback for a missing extra or an empty encoder name."""

    def replace_encoders(nlp: Language) -> Language:
        for name, config in nlp.config.interpolate()["components"].items():
            encoder = config.get("model", {}).get("encoder", {})
            if encoder.get("@architectures") == "spacy_weak.Encoder.v1" and not (
                encoder["name"] and has_extra()
            ):
                factory, model = config.pop("factory"), {**config["model"], "encoder": _CNN_CONFIG}
                nlp.replace_pipe(name, factory, config={**config, "model": model})
        return nlp

    return replace_encoders
