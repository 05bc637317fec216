"""Embeddings of texts and phrases from a pretrained encoder, cached on disk."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import srsly

from ..errors import SetupError, WeakError
from ..util.arrays import Floats
from ..util.cache import DiskCache, get_cache_directory, hash_values
from ..util.fingerprints import fingerprint_transformer
from .checkpoints import has_extra
from .encoder import Encoder
from .layers import DEFAULT_ENCODER, DEFAULT_WINDOW
from .sentence_config import SentenceConfig
from .spacy_models import Lazy

MAX_WORDS = 256  # a longer text is truncated: a mean over more words is less informative
_BATCH_SIZE = 256  # texts between two writes to the cache
_MAX_CACHE_BYTES = 2 * 10**9  # a deployed pipeline sees an unbounded number of texts
_CACHE_VERSION = 2  # part of each key: increment it when the same files give other vectors

type Words = Sequence[str]


def _write_rows(store: DiskCache, rows: dict[str, bytes]) -> None:
    if store.path.is_file() and store.path.stat().st_size > _MAX_CACHE_BYTES:
        raise WeakError(f"{store.path} is full. Delete it to start again.")
    store.put(rows)


class Embeddings:
    """Loads the encoder, and with it its runtime, only on the first cache miss."""

    def __init__(self, encoder: str, use_cache: bool = True, prompt: str | None = None) -> None:
        self.name = encoder
        self.store = DiskCache(get_cache_directory() / "embeddings.sqlite") if use_cache else None
        self._encoder = Lazy(Encoder.from_pretrained, encoder, DEFAULT_WINDOW)
        self._config = Lazy(SentenceConfig.load, encoder, prompt)
        self._fingerprint: str | None = None
        self.int8_data: dict[str, Any] | None = None  # if set, it replaces the files of `name`

    def convert_to_int8(self) -> None:
        """Replace the encoder by an int8 copy, which `int8_data` holds with its settings."""
        files = self._encoder().to_int8().to_files()
        self.load_int8_data({"files": files, "config": self._config().to_data()})

    def load_int8_data(self, data: dict[str, Any]) -> None:
        self.int8_data, self._fingerprint = data, None
        self._encoder = Lazy(Encoder.from_files, data["files"])
        self._config = Lazy(SentenceConfig.from_data, data["config"])

    def load_encoder(self) -> None:
        """Load the encoder now, so that the first cache miss does not wait for it."""
        self._encoder()

    def get_fingerprint(self) -> str:
        """Hash the encoder's files and settings, once: a loaded encoder stays loaded."""
        if self._fingerprint is None and self.int8_data:
            self._fingerprint = hash_values(_CACHE_VERSION, srsly.msgpack_dumps(self.int8_data))
        if self._fingerprint is None:
            if not fingerprint_transformer(self.name):
                self._encoder()  # downloads it
            config = self._config()
            settings = [config.prompt, config.pooling_modes, len(config.dense_layers)]
            self._fingerprint = hash_values(
                _CACHE_VERSION, fingerprint_transformer(self.name), settings
            )
        return self._fingerprint

    def embed_texts(self, texts: Sequence[Words]) -> Floats:
        """Return a unit vector for each of one or more texts, or zeros for an unknown text."""
        fingerprint, texts = self.get_fingerprint(), [words[:MAX_WORDS] for words in texts]
        keys = [hash_values(fingerprint, "\0".join(words).encode()) for words in texts]
        rows = self._access_store(DiskCache.get, keys) or {}
        missing = {key: words for key, words in zip(keys, texts, strict=True) if key not in rows}
        # Texts of similar length need little padding.
        ordered = sorted(missing, key=lambda key: len(missing[key]))
        for batch in batched(ordered, _BATCH_SIZE, strict=False):
            vectors = self._compute_vectors([missing[key] for key in batch])
            new_rows = dict(zip(batch, map(np.ndarray.tobytes, vectors), strict=True))
            self._access_store(_write_rows, new_rows)
            rows |= new_rows
        vectors = np.frombuffer(b"".join(map(rows.__getitem__, keys)), "<f2")
        return vectors.reshape(len(keys), -1).astype(np.float32)

    def _compute_vectors(self, texts: Sequence[Words]) -> np.ndarray:
        encoder, config = self._encoder(), self._config()
        piece_ids = encoder.piecer.tokenize_words(list(chain.from_iterable(texts)))
        known = {word for word, ids in piece_ids.items() if ids and encoder.unknown_id not in ids}
        texts = [_remove_unknown_words(words, known) for words in texts]
        inputs = [words or ["."] for words in texts]  # a placeholder, whose vector is zeroed
        if config.is_plain_mean:
            # Words have equal weights. The default thresholds were fitted on these vectors.
            word_vectors, _ = encoder.encode_words(inputs)
            vectors = np.add.reduceat(word_vectors, np.cumsum([0, *map(len, inputs[:-1])]))
        else:
            prompt = config.prompt.split()
            prompt_length = len(encoder.piecer.split_texts([prompt]).ids)
            pool = partial(config.pool_vectors, prompt_length=prompt_length)
            vectors = encoder.encode_texts([[*prompt, *words] for words in inputs], pool)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        vectors[[not words for words in texts]] = 0
        return vectors.astype("<f2")

    def _access_store(self, access: Callable[[DiskCache, Any], Any], argument: Any) -> Any:
        """Call `access`, and continue without the cache if that fails."""
        try:
            return self.store and access(self.store, argument)
        except WeakError as error:
            self.store = None
            warnings.warn(f"Embeddings are not cached. {error}", stacklevel=2)
            return None


def _remove_unknown_words(words: Words, known: set[str]) -> Words:
    """Return the known words, or none unless they have most of the letters and digits.

    All unknown words have one embedding, so they would make unrelated texts similar.
    """
    if known.issuperset(words):
        return words
    known_words = [word for word in words if word in known]
    known_count, total = (sum(map(str.isalnum, "".join(x))) for x in (known_words, words))
    return known_words if 2 * known_count > total else []


def get_default_embeddings(lang: str) -> Embeddings | None:
    """Return None without the `transformers` extra, or if `lang` is not English."""
    return _load_shared_embeddings(get_cache_directory()) if lang == "en" and has_extra() else None


@cache
def _load_shared_embeddings(cache_directory: Path) -> Embeddings | None:
    """Load the default encoder once in a process, and try once to download it."""
    embeddings = Embeddings(DEFAULT_ENCODER)
    try:
        embeddings.get_fingerprint()
    except SetupError as error:
        warnings.warn(f"Continuing without an encoder. {error}", stacklevel=2)
        return None
    return embeddings
