"""The base class of components: batching, spaCy's error handlers, and serialization."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from types import FunctionType
from typing import Any, Self

import srsly
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch, raise_error

from ..errors import SetupError, WeakError, check_format_version
from ..util.atomic import write_atomically
lazy from .sources.predictions import PredictionCache

DATA_FILE = "data.msgpack"


class Component:
    """Subclasses implement `annotate`, and `get_data` and `set_data` if they hold data."""

    format_version = 1
    remote: bool = False  # whether it sends texts to another machine
    annotate_ents: bool = False  # whether it writes `doc.ents`
    predictions: PredictionCache | None = None  # the cache of a wrapped model's output

    def __init_subclass__(cls) -> None:
        ForkingPickler.register(cls, _reduce_for_worker)

    def __init__(self, nlp: Language, name: str) -> None:
        if "." in name:
            raise WeakError(
                f"spaCy can't reload a component with a dot in its name: "
                f"call {name!r} {name.replace('.', '_')!r}."
            )
        self.nlp = nlp
        self.name = name
        self._error_handler: Callable[..., Any] = raise_error

    @property
    def misaligned(self) -> int:
        """The number of spans in this process so far that did not match token boundaries."""
        return 0

    def annotate(self, docs: Sequence[Doc]) -> None:
        raise NotImplementedError

    def get_data(self) -> dict[str, Any]:
        """Return the data to save, as msgpack-serializable values or NumPy arrays."""
        return {}

    def set_data(self, data: dict[str, Any]) -> None:
        """Restore the result of `get_data`."""

    def get_external_fingerprint(self) -> Any:
        """Return a fingerprint of inputs other than the config, the data and the Doc, such as a
        model's files. None means unknown, so commands never reuse the component's results."""
        return ""

    def list_input_groups(self) -> list[str]:
        """Return the span groups that the component's settings name."""
        return []

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        """Convert `data` in place from format `version` to the next format."""

    def __call__(self, doc: Doc) -> Doc:
        self.annotate([doc])
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        for batch in minibatch(stream, batch_size):
            yield from self._annotate_or_report(batch)

    def _annotate_or_report(self, docs: list[Doc]) -> list[Doc]:
        try:
            self.annotate(docs)
            return docs
        except SetupError:
            raise
        except Exception as error:
            if len(docs) == 1 or self._error_handler is raise_error:
                self._error_handler(self.name, self, docs, error)
                return []
        # A handler that skips failing documents must not lose the rest of their batch.
        return [result for doc in docs for result in self._annotate_or_report([doc])]

    def set_error_handler(self, handler: Callable[..., Any]) -> None:
        self._error_handler = handler

    def get_error_handler(self) -> Callable[..., Any]:
        return self._error_handler

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        return srsly.msgpack_dumps({"version": self.format_version, "data": self.get_data()})

    def from_bytes(self, saved: bytes, *, exclude: Iterable[str] = ()) -> Self:
        try:
            stored = srsly.msgpack_loads(saved)
            version, data = stored["version"], stored["data"]
        except ValueError, KeyError, TypeError:
            raise WeakError(f"The saved data of {self.name!r} is damaged.") from None
        check_format_version(f"Component {self.name!r}", version, self.format_version)
        for old_version in range(version, self.format_version):
            self.migrate_data(data, old_version)
        self.set_data(data)
        return self

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        with write_atomically(Path(path) / DATA_FILE) as file:
            file.write_bytes(self.to_bytes())

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        return self.from_bytes((Path(path) / DATA_FILE).read_bytes())


def _reduce_for_worker(component: Component) -> Any:
    """Reduce `component` for `multiprocessing`, or name the function that can't be sent."""
    for attribute, value in vars(component).items():
        if isinstance(value, FunctionType | partial):
            try:
                pickle.dumps(value)
            except (pickle.PicklingError, AttributeError) as error:
                raise SetupError(
                    f"Component {component.name!r}: `{attribute}` has no importable name, so it "
                    f"can't be sent to another process ({error}). Define it at the top level of a "
                    f"module, or use n_process=1."
                ) from None
    return component.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
