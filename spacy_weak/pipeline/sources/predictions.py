"""A cache of a model's predictions, keyed by model and text."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any
from weakref import WeakKeyDictionary

from spacy.tokens import Doc

from ...errors import WeakError
from ...util.cache import DiskCache, hash_values
from ...util.fingerprints import get_package_versions


class PredictionCache:
    """A model's raw output, before any threshold, label map or filter makes votes of it.

    `get_model_key()` returns what the output depends on besides the text, or None if unknown.
    Commands set `store`, and the output is then cached there under the text and that key.
    """

    def __init__(self, get_model_key: Callable[[], Any]) -> None:
        self.store: DiskCache | None = None
        self._get_model_key = get_model_key
        self._key: str | None = None
        # The outputs of a failed call, which the retry of each Doc reuses.
        self._outputs: WeakKeyDictionary[Doc, Any] = WeakKeyDictionary()

    def get_key(self) -> str | None:
        """Return the model's cache key. It is fixed once known: a loaded model stays loaded."""
        if self._key is None and (parts := self._get_model_key()):
            self._key = hash_values(get_package_versions(), parts)
        return self._key

    def predict_docs(
        self,
        docs: Sequence[Doc],
        get_input: Callable[[Doc], Any],
        predict: Callable[[list[Doc]], Iterable[Any]],
        batch_size: int,
    ) -> list[Any]:
        """Return the output for each Doc. `get_input` returns the model's input for a Doc."""
        outputs = self._outputs
        if self.store and (model := self.get_key()):
            keys = {doc: hash_values(model, get_input(doc)) for doc in docs}
            cached = self._access_store(self.store.get, keys.values()) or {}
            outputs.update((doc, cached[key]) for doc, key in keys.items() if key in cached)
        # Texts of similar length need little padding.
        missing = sorted((doc for doc in docs if doc not in outputs), key=len)
        for batch in batched(missing, batch_size, strict=False):
            outputs.update(zip(batch, predict(list(batch)), strict=True))
            if self.store and (model := self.get_key()):
                self._access_store(
                    self.store.put,
                    {hash_values(model, get_input(doc)): outputs[doc] for doc in batch},
                )
        results = [outputs[doc] for doc in docs]
        for doc in docs:
            outputs.pop(doc, None)
        return results

    def _access_store(self, access: Callable[[Any], Any], argument: Any) -> Any:
        """Call `access`, and continue without the cache if that fails."""
        try:
            return access(argument)
        except WeakError as error:
            self.store = None
            warnings.warn(f"A model's predictions are not cached. {error}", stacklevel=2)
            return None

    def __getstate__(self) -> dict[str, Any]:
        return {"model_key": self._get_model_key}

    def __setstate__(self, state: dict[str, Any]) -> None:
        PredictionCache.__init__(self, state["model_key"])
