"""A store's batches on a thin client. `served_batches` is the other side."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

from blackboard.common.errors import Denied, Unavailable
from blackboard.features.graphs.model import GraphItemPut
from blackboard.features.graphs.queries.meanings import (
    BATCH_TEXTS,
    SAMPLE,
    Documents,
    Meanings,
    Query,
    Recipe,
    Steps,
    Turn,
    digest_of,
)
from blackboard.kernel.write.session import Session

from . import served_batches
from .batches import Batches
from .items import ItemStorage
from .reads import Read, Search, Write, Writes
from .saves import SENT_CHARS
from .served_batches import Model

_SENT_TEXTS = 2 * BATCH_TEXTS
_RESENT_ANSWERS = 3
"""How many recent answers go with each call, since a load balancer may switch servers."""
_MOST_ASKINGS = 20


def batches_of(storage: ItemStorage, recipe: Recipe | None) -> "Batches | SentBatches":
    if storage._session.remote:
        return SentBatches(storage._session, recipe)
    return Batches(storage, Meanings(storage.vectors, recipe) if recipe else None)


class SentBatches:
    def __init__(self, session: Session, recipe: Recipe | None) -> None:
        self._session, self._recipe = session, recipe
        self._sample = b""

    def run(self, reads: Sequence[Read], writes: Writes) -> Steps[list[Any]]:
        """A batch that is too large for one call goes in several, with the reads in the first."""
        pieces = self._pieces(writes)
        results = yield from self._send([*reads], *next(pieces))
        for piece in pieces:
            yield from self._send([], *piece)
        return results

    def sweep(self) -> int:
        return served_batches.sweep(self._session)

    def _pieces(self, writes: Writes) -> Iterator[tuple[list[Write], set[str]]]:
        """Split the writes into one or more calls, each with the digests of the texts it puts."""
        piece, digests, chars = list[Write](), set[str](), 0
        for group in writes:
            put, size = group[0], len(repr(group))
            own = self._recipe.texts(put) if self._recipe and isinstance(put, GraphItemPut) else {}
            if piece and (chars + size > SENT_CHARS or len(digests) + len(own) > _SENT_TEXTS):
                yield piece, digests
                piece, digests, chars = [], set(), 0
            piece.append(group)
            digests.update(own)
            chars += size
        yield piece, digests

    def _send(self, reads: list[Read], writes: list[Write], put: set[str]) -> Steps[list[Any]]:
        queries = {each.query for each in reads if isinstance(each, Search) and each.query}
        recipe, model = self._recipe, None
        if recipe and (queries or put):
            if not self._sample:
                [self._sample] = recipe.units((yield Documents([SAMPLE])), 1)
            model = Model(recipe.name, [*recipe.fields], self._sample, {})
            for query in queries:
                [model.queries[query]] = recipe.units([(yield Query(query))], 1)
        lately, kept = deque[dict[str, bytes]](maxlen=_RESENT_ANSWERS), dict[str, bytes]()
        asked, needs_turn = Counter[str](), bool(queries)
        ahead: Sequence[int] = ()
        while True:
            vectors = kept | {digest: each for answer in lately for digest, each in answer.items()}
            results, texts, ahead = self._call(reads, writes, model, vectors, ahead)
            if not (texts and recipe):
                return results
            if needs_turn:  # another search may be embedding the same items
                needs_turn = False
                yield Turn(ahead)
                continue
            asked[first := digest_of(texts[0])] += 1
            if asked[first] > _MOST_ASKINGS:
                raise Unavailable(
                    "The servers at this address keep asking for the same vectors.",
                    "Have the load balancer keep each client with one server.",
                )
            units = recipe.units((yield Documents(texts)), len(texts))
            lately.append(answer := dict(zip(map(digest_of, texts), units, strict=True)))
            kept |= {digest: each for digest, each in answer.items() if digest in put}

    def _call(
        self,
        reads: list[Read],
        writes: list[Write],
        model: Model | None,
        vectors: dict[str, bytes],
        ahead: Sequence[int],
    ) -> served_batches.Outcome:
        if not (writes or vectors):
            return served_batches.read(self._session, reads, model)
        try:
            return served_batches.write(self._session, reads, writes, model, vectors, [*ahead])
        except Denied as error:
            if writes:
                raise
            raise Denied(
                f"The server lacks this model's vectors of some items. {error.message}",
                "Make the same search once with a token that may write.",
            ) from None
