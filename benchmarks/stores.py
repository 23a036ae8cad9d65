"""Bulk loading, a point read and one durable write, on a board and on each of its peers."""

import random
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice

from blackboard import Unavailable

from .harness import Result, in_turns, notes, seconds
from .machine import in_words
from .peers import BareNats, BareSearch, BareSQLite, EventSourcing, LangGraph, Mem0, Ours

ROUNDS, CALLS = 20, 50
LEAST_FOLDED, LEAST_SEARCHABLE = 20_000, 40_000
LAST = {"topic": "service0.latency", "text": "The zeppelin landed last", "confidence": 1}


def run(bench):
    bare = BareSQLite if bench.log == "embedded" else BareNats
    with ExitStack() as stack:
        stores = [Ours(bench, stack)]
        for kind in (bare, BareSearch, LangGraph, EventSourcing, Mem0):
            try:
                stores.append(kind(bench, stack))
            except (ModuleNotFoundError, Unavailable) as error:
                yield Result(kind.name, f"not run, since it needs the `bench` extra: {error}")
        loads = {store: [*notes(bench.sized(store.most)), LAST][1:] for store in stores}
        yield from loading(loads)
        calls = max(2, bench.sized(CALLS))
        reads = {store: reading(store, loaded, calls) for store, loaded in loads.items()}
        yield from compared("a point read", reads, {LangGraph: 2} if bare is BareSQLite else {})
        writes = {store: writing(store, len(loaded), calls) for store, loaded in loads.items()}
        yield from compared("one write", writes, {LangGraph: 1, bare: 2.5})
        for store in stores:
            yield Result(f"whether {store.name} syncs each write", in_words(store.syncs()))


def loading(loads):
    """Our second clock stops only when a search has found the last note."""
    for store, loaded in loads.items():
        [took] = store.timed(store.load, [[loaded]])
        what, rate = f"loading {len(loaded):,} into {store.name}", len(loaded) / took
        if not isinstance(store, Ours):
            yield Result(what, f"{rate:,.0f} a second{store.remark()}")
            continue
        searchable = len(loaded) / (took + seconds(partial(find_last, store.board)))
        assert store.board.events(limit=0).total == len(loaded)
        for how, figure, least in (
            ("folded", rate, LEAST_FOLDED),
            ("folded and searchable", searchable, LEAST_SEARCHABLE),
        ):
            yield Result(f"{what}, {how}", f"{figure:,.0f} a second", f"{least:,}", figure >= least)


def find_last(board):
    assert board.recall("zeppelin")[0].text == LAST["text"]


def reading(store, loaded, calls):
    """Notes from all over the store, each read once if it holds enough."""
    chosen = random.Random(0).sample(range(len(loaded)), min(len(loaded), ROUNDS * calls))
    assert store.call(store.read, store.key(len(loaded) - 1)) == LAST["text"]
    keys = cycle([[store.key(n)] for n in chosen])
    return lambda: store.timed(store.read, islice(keys, calls))


def writing(store, start, calls):
    fresh = enumerate(notes(ROUNDS * calls, start), start)
    return lambda: store.timed(store.write, islice(fresh, calls))


def compared(what, contestants, most):
    """`most` says, for a kind of peer, how many times its time ours may be."""
    ours, *others = in_turns(*contestants.values(), rounds=ROUNDS)
    board, *peers = contestants
    yield Result(f"{what}, {board.name}", f"{ours * 1e3:.3f} ms")
    for peer, theirs in zip(peers, others, strict=True):
        limit = most.get(type(peer))
        yield Result(
            f"{what}, {peer.name}",
            f"{theirs * 1e3:.3f} ms{peer.remark()}; ours takes {ours / theirs:.2f} times as long",
            f"under {limit} times" if limit else "",
            limit and ours < limit * theirs,
        )
