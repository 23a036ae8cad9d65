"""The server's side of a thin client's batches. It has the vectors; the client has the model.

A batch that needs vectors which it was not given stops before it writes, and gives their texts.
The client embeds those and sends it again. A search files vectors as it goes, so each try gets
further. This module loads without LangGraph, so that a server can report that it is missing.
"""

from collections.abc import Generator, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, cast
from weakref import WeakKeyDictionary, proxy

from pydantic import Field

from blackboard.common.errors import Invalid
from blackboard.common.extras import install_hint
from blackboard.features.graphs.model import topic_of
from blackboard.features.graphs.queries.vector_file import VectorFile
from blackboard.kernel.index.replica import Replica
from blackboard.kernel.model.values import Count, Prose
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session

from .reads import Namespaces, Read, Write

if TYPE_CHECKING:
    from blackboard.features.graphs.queries.meanings import Meanings

    from .batches import Batches

_MOST_MODELS = 4
_MOST_AHEAD = 2048
_kept = WeakKeyDictionary[Replica, tuple[VectorFile, dict[str, "Meanings"]]]()
"""Each board's vector file, and a cache of its vectors for each recipe."""


class Model(NamedTuple):
    """A client's model, and what it made of the sample text and of the batch's queries."""

    name: Prose
    fields: list[Prose]
    sample: bytes
    queries: dict[str, bytes]


class Outcome(NamedTuple):
    results: list[Any]
    to_embed: list[str]
    """Texts whose vectors the server needs. If there are any, the batch has not been done."""
    ahead: Sequence[int] = ()
    """Items that a search has yet to embed. The client sends them back, to save a new scan."""


def _topics(given: Mapping[str, Any]) -> list[str]:
    checked = write.verb.checked({"writes": [], "vectors": {}, "ahead": [], **given})
    firsts = [_first_label(each) for each in checked["reads"]]
    topics = ["langgraph_store.*" if x is None else topic_of("langgraph_store", x) for x in firsts]
    return [*topics, *(event.home() for group in checked["writes"] for event in group)]


def _first_label(read: Read) -> str | None:
    """The first label of every namespace that a read can reach. None if there may be several."""
    if isinstance(read, Namespaces):
        paths = (path for kind, path in read.rules if kind == "prefix")
        return next((path[0] for path in paths if path and path[0] != "*"), None)
    return next(iter(read.namespace), None)


@internal(topics=_topics)
def read(session: Session, reads: list[Read], model: Model | None) -> Outcome:
    """Run reads alone. It takes no items' vectors, so a read-only token cannot alter rankings."""
    return _tried(session, reads, [], model, {}, [])


@internal(writes=True, topics=_topics)
def write(
    session: Session,
    reads: list[Read],
    writes: list[Write],
    model: Model | None,
    vectors: dict[str, bytes],
    ahead: Annotated[list[Count], Field(max_length=_MOST_AHEAD)],
) -> Outcome:
    """Run a batch that writes or brings vectors. The keys of `vectors` are digests of texts."""
    return _tried(session, reads, writes, model, vectors, ahead)


@internal(writes=True, topics=lambda given: ["langgraph_store.*"])
def sweep(session: Session) -> int:
    return _batches(session, None, register=False).sweep()


def _tried(
    session: Session,
    reads: list[Read],
    writes: list[Write],
    model: Model | None,
    vectors: Mapping[str, bytes],
    ahead: Sequence[int],
) -> Outcome:
    batches = _batches(session, model, register=bool(writes or vectors))
    from blackboard.features.graphs.queries.meanings import Documents, Query, Turn, digest_of

    def whole() -> Generator[Any, Any, list[Any]]:
        yield from batches.prepare(reads, ahead)
        return (yield from batches.run(reads, writes))

    steps, answer, missing = whole(), None, ahead
    try:
        while True:
            need = steps.send(answer)
            if isinstance(need, Turn):
                missing = need.missing[:_MOST_AHEAD]
            elif isinstance(need, Query):
                answer = _numbers(model.queries.get(need.text, b"") if model else b"")
            elif isinstance(need, Documents):
                if lacking := [text for text in need.texts if digest_of(text) not in vectors]:
                    return Outcome([], lacking, missing)
                answer = [_numbers(vectors[digest_of(text)]) for text in need.texts]
    except StopIteration as end:
        return Outcome(end.value, [])


def _batches(session: Session, model: Model | None, *, register: bool) -> "Batches":
    if not find_spec("langgraph"):
        raise Invalid(
            "The server cannot keep a LangGraph store, because its `langgraph` extra is missing.",
            f"{install_hint('langgraph')} Do that on the server, and start it again.",
        )
    from blackboard.features.graphs.queries.meanings import Meanings, Recipe

    from .batches import Batches
    from .items import ItemStorage

    if (replica := session.replica) not in _kept:
        _kept[replica] = VectorFile(cast(Replica, proxy(replica))), {}
    file, known = _kept[replica]
    meanings = None
    if model:
        meanings = Meanings(file, Recipe(model.name, None, model.fields))
        if (recipe := meanings.identify([_numbers(model.sample)], register=register)) not in known:
            for oldest in [*known][: 1 - _MOST_MODELS]:
                known.pop(oldest, None)
        meanings = known.setdefault(recipe, meanings)
    return Batches(ItemStorage(session, file), meanings)


def _numbers(vector: bytes) -> Any:
    """Read the bytes as floats. None if they are not, which `Recipe.units` then refuses."""
    return None if len(vector) % 4 else memoryview(vector).cast("f")
