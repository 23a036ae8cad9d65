"""Turning text into vectors. Nothing is downloaded except when a caller asks to embed."""

import os
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import groupby
from typing import Any, NamedTuple, Protocol, runtime_checkable

from blackboard.common.caching import cached_property
from blackboard.common.checkout import expand_home
from blackboard.common.errors import Invalid, Unavailable
from blackboard.features.memory.model.search_terms import STOP_WORDS

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
_MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_UNKNOWN = ("[UNK]", "<unk>")


@runtime_checkable
class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Vectors are kept under this name, so it must change whenever they would."""

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        """A vector for each text, all of one width."""


class Embedded(NamedTuple):
    """A text's vector and, if the model gives them, a vector for each word as it is used there."""

    vector: Any
    words: Sequence[str] = ()
    word_vectors: Any = ()


def embed_with_words(embedder: Embedder, texts: Sequence[str]) -> list[Embedded]:
    """Only a model that has `embed_words`, as the ONNX ones do, gives vectors for words."""
    if embed_words := getattr(embedder, "embed_words", None):
        return list(embed_words(texts))
    return [Embedded(vector) for vector in embedder.embed(texts)]


def is_installed() -> bool:
    return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))


def configured() -> "OnnxEmbedder":
    return _embedder(os.environ.get("BLACKBOARD_EMBEDDER") or DEFAULT_MODEL)


@lru_cache(maxsize=2)
def _embedder(model: str) -> "OnnxEmbedder":
    return OnnxEmbedder(model)


class OnnxEmbedder:
    """A sentence model with mean pooling, from the Hugging Face hub or a folder with its layout."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._folder = expand_home(model)
        self._may_download = False

    @cached_property
    def name(self) -> str:
        if not self._folder.is_dir():
            return self._model
        files = [self._folder / name for name in _MODEL_FILES if (self._folder / name).exists()]
        return f"{self._folder.resolve()}@{[file.stat().st_mtime_ns for file in files]}"

    def load(self) -> None:
        """Load the model, downloading it if need be."""
        self._may_download = True
        _ = self._parts

    def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        return [self._run(text)[1].mean(axis=0) for text in texts]

    def embed_words(self, texts: Sequence[str]) -> list[Embedded]:
        """The same vectors, with those of the words. Stop words and unknown words are left out."""
        found = []
        for text in texts:
            encoding, states = self._run(text)
            pieces, words, rows = encoding.tokens, [], []
            for word, group in groupby(range(len(states)), encoding.word_ids.__getitem__):
                tokens = list(group)
                if word is None or pieces[tokens[0]] in _UNKNOWN:
                    continue
                spelt = text[slice(*encoding.word_to_chars(word))].strip().casefold()
                if any(map(str.isalnum, spelt)) and spelt not in STOP_WORDS:
                    words.append(spelt)
                    rows.append(states[tokens].sum(axis=0))
            found.append(Embedded(states.mean(axis=0), words, rows))
        return found

    def _run(self, text: str) -> tuple[Any, Any]:
        """A text's tokens and their vectors. A batch is no faster, and its padding changes them."""
        import numpy

        session, tokenizer = self._parts
        encoding = tokenizer.encode(text[: MAX_TOKENS * 16])
        ids = numpy.array([encoding.ids], dtype=numpy.int64)
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids)}
        names = [each.name for each in session.get_inputs()]
        given = {name: inputs.get(name, numpy.zeros_like(ids)) for name in names}
        return encoding, session.run(None, given)[0][0]

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        model, vocabulary = self._file(_MODEL_FILES), self._file(["tokenizer.json"])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            session, tokenizer = (
                onnxruntime.InferenceSession(model, options),
                Tokenizer.from_file(vocabulary),
            )
        except Exception as error:
            raise Invalid(
                f"Cannot load {self._model}: {error}", "Name an ONNX sentence model."
            ) from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return session, tokenizer

    def _file(self, names: Sequence[str]) -> str:
        trouble: object = f"it has no {names[0]}"
        for name in names:
            if (self._folder / name).is_file():
                return str(self._folder / name)
        if not self._folder.is_dir():
            from huggingface_hub import hf_hub_download

            for offline in (True, False) if self._may_download else (True,):
                for name in names:
                    try:
                        return str(hf_hub_download(self._model, name, local_files_only=offline))
                    except Exception as error:
                        trouble = type(error).__name__
        raise Unavailable(
            f"Cannot get the model {self._model}: {trouble}.",
            "Check the network, or name a hub model or a folder in BLACKBOARD_EMBEDDER.",
        )
