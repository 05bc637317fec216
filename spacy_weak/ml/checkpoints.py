"""The one loader for Hugging Face models. A checkpoint is loaded completely or raises an error."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

lazy import transformers

from ..errors import SetupError, import_extra

_EXTRA_MODULES = ("torch", "transformers")


def has_extra() -> bool:
    return all(map(find_spec, _EXTRA_MODULES))


def require_extra() -> None:
    for module in _EXTRA_MODULES:
        import_extra(module, "transformers", "A Hugging Face model")


def load_checkpoint(name: str, head: str = "", dtype: str = "auto") -> tuple[Any, Any]:
    """Load the model and the tokenizer `name` from the Hugging Face Hub or a directory.

    `head` selects the class `AutoModelFor<head>`. Without it, the base model is loaded.
    """
    require_extra()
    model_class = getattr(transformers, f"AutoModelFor{head}" if head else "AutoModel")
    prefix = f"Can't load the {'Hugging Face model' if head else 'encoder'} {name!r}:"
    try:
        with _suppress_load_report():
            model, report = model_class.from_pretrained(
                name, dtype=dtype, output_loading_info=True, ignore_mismatched_sizes=True
            )
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # safetensors and tokenizers raise nothing narrower
        raise SetupError(
            f"{prefix} {' '.join(str(error).split()):.400} Check the name, the model and tokenizer "
            f"files, and your connection. Or run `hf download NAME --local-dir DIRECTORY` on "
            f"another machine, copy the directory here, and use its path as the name."
        ) from None
    if problem := _check_weights(model, report, head) or _check_tokenizer(tokenizer, model):
        raise SetupError(f"{prefix} {problem}")
    return model, tokenizer


def _check_weights(model: Any, report: dict[str, Any], head: str) -> str | None:
    """Return an error message if `from_pretrained` initialized a weight randomly."""
    if not any(name.endswith(head) for name in model.config.architectures or [head]):
        return f"it is not trained for {head}, so its votes would be random."
    # Only a head reads the pooler.
    missing = [key for key in report["missing_keys"] if head or not key.startswith("pooler.")]
    if keys := sorted([*missing, *(key for key, *_ in report["mismatched_keys"])]):
        return (
            f"{len(keys)} weights, such as {keys[0]!r}, are missing from the checkpoint or don't "
            f"have the shape that config.json specifies. They would be random."
        )
    return None


def _check_tokenizer(tokenizer: Any, model: Any) -> str | None:
    """Return an error message if `tokenizer` is empty, unsupported or made for another model."""
    # Without its files, a tokenizer is built from its special tokens alone.
    pieces = tokenizer.get_vocab().keys() - {
        *tokenizer.get_added_vocab(),
        *tokenizer.all_special_tokens,
    }
    if not any(map(str.isalnum, "".join(pieces))):
        return (
            "its tokenizer has no vocabulary, so every word would be unknown. Add the tokenizer "
            "files with `tokenizer.save_pretrained(DIRECTORY)`."
        )
    if not tokenizer.is_fast:
        return (
            f"{type(tokenizer).__name__} is not backed by the `tokenizers` library, which is "
            f"needed to align pieces with words. Use a model with a fast tokenizer."
        )
    if len(pieces) > (row_count := model.get_input_embeddings().num_embeddings):
        return f"its tokenizer has {len(pieces)} pieces, but the model embeds only {row_count}."
    return None


@contextmanager
def _suppress_load_report() -> Iterator[None]:
    """Suppress the warning about unused heads. `_check_weights` reports the real problems."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)
