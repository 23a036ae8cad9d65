"""`observe_many` through a server, a piece at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from blackboard.common.errors import BlackboardError
from blackboard.features.observations import verbs
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.kernel.model.values import Count, Name
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session

_PIECE_BYTES = 4 * 2**20
_Items = list[dict[str, Any]]


class _Item(dict[str, Any]):
    where: str


def _named(items: _Items, places: list[str]) -> Iterator[_Item]:
    for given, where in zip(items, places, strict=False):
        item = _Item(given)
        item.where = where
        yield item


@internal(topics=ObservationVerbs.observe_many.topics)
def check(session: Session, items: _Items, places: list[str], key: Name | None) -> None:
    for _ in ObservationVerbs(session)._checked(_named(items, places), key):
        pass


@internal(writes=True, topics=ObservationVerbs.observe_many.topics)
def store(
    session: Session,
    items: _Items,
    places: list[str],
    chunks: Count,
    count: Count,
    is_last: bool,
    idempotency_key: Name,
) -> list[int]:
    """Store a piece that follows `chunks` chunks of `count` items in all.

    Returns the count of items after each new chunk.
    """
    group, counts = ObservationVerbs(session), list[int]()
    first_key = verbs._chunk_key(idempotency_key, chunks)
    checked = list(group._checked(_named(items, places), first_key))
    group._store(checked, idempotency_key, counts.append, chunks, count, is_last)
    return counts


def observe_many(
    session: Session,
    items: Iterable[Mapping[str, Any]],
    idempotency_key: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> int:
    verbs._check_iterable(items)
    session.writing_as()
    if not isinstance(items, Iterator):
        for number, (piece, places, is_last) in enumerate(_pieces(items)):
            if number or not is_last:  # `store` checks a lone piece in full
                check(session, piece, places, idempotency_key)
    chunks = count = 0
    try:
        for piece, places, is_last in _pieces(items):
            key: Any = idempotency_key  # with none, the server takes the request's id
            for count in store(session, piece, places, chunks, count, is_last, key):  # noqa: B020
                chunks += 1
                if progress:
                    progress(count)
    except BlackboardError as error:
        if not error.hint.endswith(verbs._STORED):
            verbs._say_stored(error, count)
        raise
    return count


def _pieces(items: Iterable[Mapping[str, Any]]) -> Iterator[tuple[_Items, list[str], bool]]:
    """For each piece: its items, the names that errors use for them, and whether it is the last."""
    places: list[str] = []

    def checked() -> Iterator[dict[str, Any]]:
        for number, raw in enumerate(items, 1):
            places.append(verbs._place_of(raw, number))
            try:
                item = verbs._item(raw)
            except BlackboardError as error:
                raise type(error)(f"{places[-1]}: {error.message}", error.hint) from None
            yield item

    for piece, is_last in verbs._chunks(checked(), _PIECE_BYTES, iter(())):
        yield piece, places[: len(piece)], is_last
        del places[: len(piece)]
