"""Ranking a store's items by the cosine of their vectors with a query's.

Whatever needs the model is a generator that yields a `Need` and is sent the answer, so the same
code serves plain and async callers. Items are known by the position at which they were put.
"""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, TypeAlias, TypeVar

from langgraph.store.base import get_text_at_path

from blackboard.common import forks
from blackboard.common.errors import Invalid, Unavailable
from blackboard.features.graphs.model import GraphItem, GraphItemPut
from blackboard.features.graphs.queries import item_positions
from blackboard.kernel.index.view import View

from .items import Scored, StoredItems, passes
from .slots import read
from .vector_file import VectorFile

T = TypeVar("T")
BATCH_TEXTS, BATCH_CHARS = 128, 200_000
"""The most that one call of the model is given, unless a single text is longer."""
SAMPLE = "The quick brown fox, 0123456789, jumps over the lazy dog. Which model is this?"
"""Its vector tells apart two models of one name. A store embeds it once."""
_SAME_MODEL_COSINE = 0.999  # hosted models do not repeat a vector exactly
_SCORED_AT_ONCE = 512


class Documents(NamedTuple):
    texts: list[str]


class Query(NamedTuple):
    text: str


class Turn(NamedTuple):
    """Wait for other searches that are embedding items, so as not to embed the same ones."""

    missing: Sequence[int]
    """The items that this search is about to embed."""


Need: TypeAlias = Documents | Query | Turn
Steps: TypeAlias = Generator[Need, Any, T]


class Recipe:
    """A model, by its name, and the fields of an item that it is given."""

    def __init__(self, name: str, dims: int | None, fields: Sequence[str]) -> None:
        self.name, self._dims, self.fields = name, dims, fields

    def texts(self, item: GraphItem | GraphItemPut) -> dict[str, str]:
        """The item's texts to embed, by digest."""
        if isinstance(item, GraphItem) and item.erased:
            return {}
        paths = self.fields if item.searched is None else item.searched
        return {digest_of(t): t for path in paths for t in get_text_at_path(item.value, path)}

    def units(self, answer: Any, count: int) -> list[bytes]:
        """Check what the model gave, and scale each vector to length 1."""
        import numpy

        try:
            rows = numpy.asarray(answer, numpy.float64)
        except (TypeError, ValueError):
            rows = numpy.empty(0)
        if rows.ndim != 2 or len(rows) != count or not rows.size or not numpy.isfinite(rows).all():
            raise Invalid(
                f"The embedder {self.name} did not give one finite vector for each text.",
                "Nothing was written. Correct `embed`, and try again.",
            )
        self._dims = self._dims or rows.shape[1]
        if rows.shape[1] != self._dims:
            raise Invalid(
                f"The embedder {self.name} gave {rows.shape[1]} numbers for a text, "
                f"where {self._dims} were expected.",
                "Nothing was written. Set `dims` to the length of the model's vectors.",
            )
        lengths = numpy.linalg.norm(rows, axis=1, keepdims=True)
        units = (rows / numpy.where(lengths, lengths, 1)).astype(numpy.float32)
        return [unit.tobytes() for unit in units]


class Meanings:
    def __init__(self, file: VectorFile, recipe: Recipe) -> None:
        self._file, self._recipe = file, recipe
        self._model = self._key = ""
        self._mutex = forks.mutex()
        self._vectors: dict[int, bytes] = {}
        self._tidied: int | None = None
        """No item in `_vectors` was gone by this position."""

    def search(
        self, items: StoredItems, prefix: Sequence[str], filter: Mapping[str, Any], query: str
    ) -> Steps[Iterator[Scored]]:
        """Rank items by their best vector. Those with nothing to embed come last, unscored."""
        self.tidy()
        if not (positions := items.positions(prefix)):
            return iter(())
        yield from self._identify()
        [asked] = self._recipe.units([(yield Query(query))], 1)
        vectors = self._known(items, positions)
        if missing := [position for position in positions if position not in vectors]:
            yield Turn(missing)
            vectors |= yield from self.fill(items, missing)
        scores = _ranked(positions, vectors, asked)
        ranked = items.at(list(scores))
        return ((item, scores[item.position]) for item in ranked if passes(item.value, filter))

    def fill(self, items: StoredItems, positions: Sequence[int]) -> Steps[dict[int, bytes]]:
        """These items' vectors. Those that are missing are made and filed, a few at a time."""
        vectors: dict[int, bytes] = {}
        for chunk in _chunks(positions, BATCH_TEXTS):
            vectors |= self._known(items, chunk)
            if lacking := [position for position in chunk if position not in vectors]:
                found = list(read(items.view, GraphItem, lacking))
                vectors |= self._add(items, found, (yield from self.embed(found)))
        return vectors

    def embed(self, values: Sequence[GraphItem | GraphItemPut]) -> Steps[dict[str, bytes]]:
        """The vectors of these values' texts, by digest. The model gets only those that are new."""
        texts = {
            digest: text for value in values for digest, text in self._recipe.texts(value).items()
        }
        if not texts:
            return {}
        yield from self._identify()
        vectors = self._file.of_texts(self._model, texts)
        for batch in _batches(text for digest, text in texts.items() if digest not in vectors):
            units = self._recipe.units((yield Documents(list(batch))), len(batch))
            vectors.update(zip(map(digest_of, batch), units, strict=True))
        return vectors

    def keep(
        self, items: StoredItems, puts: Sequence[GraphItemPut], vectors: Mapping[str, bytes]
    ) -> None:
        """File the vectors of items that have just been put. A search makes any that are missed."""
        now = filter(None, (items.get(put.namespace, put.name) for put in puts))
        ours = [item for item in now if self._recipe.texts(item).keys() <= vectors.keys()]
        if self._model:
            with suppress(Unavailable):
                self._add(items, ours, vectors)

    def tidy(self) -> None:
        """Forget the items that are gone, here and in the file."""

        def heirs(view: View, gone: Sequence[int]) -> dict[int, list[str]]:
            items = StoredItems(view)
            old = read(view, GraphItem, gone)
            now = filter(None, (items.get(item.namespace, item.name) for item in old))
            return {item.position: list(self._recipe.texts(item)) for item in now}

        self._file.try_to_tidy(heirs)
        with self._mutex:
            if self._tidied is not None:
                gone, view = self._file.gone_since(self._tidied)
                gone += item_positions.trimmed(view, self._tidied, self._vectors)
                self._tidied = view.position
                for position in gone:
                    self._vectors.pop(position, None)

    def identify(self, answer: Any, *, register: bool = True) -> str:
        """Recognise the model by its answer for `SAMPLE`, and give the recipe's key in the file.

        A new model is added to the file only if `register` is true.
        """
        name, [sample] = self._recipe.name, self._recipe.units(answer, 1)
        new = digest_of(f"{name} {sample.hex()}")
        model = self._file.model(name, sample, new, partial(_agree, sample), register)
        self._key = digest_of(json.dumps([model, self._recipe.fields]))[:16]
        self._model = model
        return self._key

    def _identify(self) -> Steps[None]:
        if not self._model:
            self.identify((yield Documents([SAMPLE])))

    def _known(self, items: StoredItems, positions: Sequence[int]) -> dict[int, bytes]:
        with self._mutex:
            known = {at: self._vectors[at] for at in positions if at in self._vectors}
        if rest := [at for at in positions if at not in known]:
            filed = self._file.of_items(self._model, self._key, rest)
            with self._mutex:
                self._vectors |= filed
                seen_at = items.view.position
                self._tidied = seen_at if self._tidied is None else min(self._tidied, seen_at)
            known |= filed
        return known

    def _add(
        self, items: StoredItems, found: Sequence[GraphItem], vectors: Mapping[str, bytes]
    ) -> dict[int, bytes]:
        digests = {item.position: list(self._recipe.texts(item)) for item in found}
        self._file.add(self._model, self._key, digests, vectors, items.view.position)
        return {at: b"".join(vectors[each] for each in used) for at, used in digests.items()}


def _ranked(
    positions: Sequence[int], vectors: Mapping[int, bytes], asked: bytes
) -> dict[int, float | None]:
    """Each item's score, best first."""
    import numpy

    query = numpy.frombuffer(asked, numpy.float32)
    embedded = [at for at in positions if vectors[at]]
    scores: list[float] = []
    for chunk in _chunks(embedded, _SCORED_AT_ONCE):
        data = [vectors[at] for at in chunk]
        rows = numpy.frombuffer(b"".join(data), numpy.float32).reshape(-1, len(query))
        starts = numpy.cumsum([0, *map(len, data[:-1])]) // len(asked)
        # Unlike `@`, einsum gives equal rows equal scores wherever they lie, so ties keep order.
        scores += numpy.maximum.reduceat(numpy.einsum("ij,j->i", rows, query), starts).tolist()
    order = numpy.argsort(-numpy.array(scores), kind="stable").tolist()
    ranked: dict[int, float | None] = {embedded[number]: scores[number] for number in order}
    return ranked | dict.fromkeys(at for at in positions if not vectors[at])


def _agree(ours: bytes, theirs: bytes) -> bool:
    import numpy

    if ours == theirs or len(ours) != len(theirs):
        return ours == theirs
    cosine = numpy.frombuffer(ours, numpy.float32) @ numpy.frombuffer(theirs, numpy.float32)
    return bool(cosine >= _SAME_MODEL_COSINE)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    chars = 0
    for text in texts:
        if batch and (len(batch) == BATCH_TEXTS or chars + len(text) > BATCH_CHARS):
            yield batch
            batch, chars = [], 0
        batch.append(text)
        chars += len(text)
    if batch:
        yield batch


def _chunks(whole: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (whole[start : start + size] for start in range(0, len(whole), size))


def digest_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]
