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
PARTS, MOST_LOADING, MOST_SEARCHABLE = 5, 1.7, 4
MOST_WRITING = {"embedded": {LangGraph: 0.7}, "jetstream": {LangGraph: 1.2}}
MOST_READING = {"embedded": {LangGraph: 1.5}, "jetstream": {BareNats: 1.3}}
LAST = {"topic": "service0.latency", "text": "The zeppelin landed last", "confidence": 1}


def run(bench):
    bare = BareSQLite if bench.log == "embedded" else BareNats
    with ExitStack() as stack:
        stores = [Ours(bench, stack)]
        for kind in (bare, BareSearch, LangGraph, *(() if bench.quick else (EventSourcing, Mem0))):
            try:
                stores.append(kind(bench, stack))
            except (ModuleNotFoundError, Unavailable) as error:
                yield Result(kind.name, f"not run, since it needs the `bench` extra: {error}")
        loads = {store: [*notes(bench.sized(store.most)), LAST][1:] for store in stores}
        yield from loading(loads)
        calls = max(2, bench.sized(CALLS))
        reads = {store: reading(store, loaded, calls) for store, loaded in loads.items()}
        yield from compared("a point read", reads, MOST_READING[bench.log])
        writes = {store: writing(store, len(loaded), calls) for store, loaded in loads.items()}
        yield from compared("one write", writes, MOST_WRITING[bench.log])
        for store in stores:
            yield Result(f"whether {store.name} syncs each write", in_words(store.syncs()))


def loading(loads):
    """The stores take turns, a part of their notes at a time. A search then indexes our part."""
    (ours, all_ours), *_ = loads.items()
    ours.board.recall("zeppelin")  # its imports are no part of indexing
    took, indexing = dict.fromkeys(loads, 0), 0
    for part in range(PARTS):
        for store, loaded in loads.items():
            start, end = (len(loaded) * n // PARTS for n in (part, part + 1))
            took[store] += sum(store.timed(store.load, [[loaded[start:end], start]]))
        indexing += seconds(partial(ours.board.recall, "zeppelin"))
    assert ours.board.recall("zeppelin")[0].text == LAST["text"]
    assert ours.board.events(limit=0).total == len(all_ours)
    for store, loaded in loads.items():
        rate = f"{len(loaded) / took[store]:,.0f} a second{store.remark()}"
        yield Result(f"loading {len(loaded):,} into {store.name}", rate)
    for what, kind, spent, most in (
        ("loading in batches of 1,000", LangGraph, took[ours], MOST_LOADING),
        ("the same until searchable", BareSearch, took[ours] + indexing, MOST_SEARCHABLE),
    ):
        for peer in (each for each in loads if type(each) is kind):
            times = spent / took[peer]
            yield Result(
                f"{what}, against {peer.name}",
                f"{times:.2f} times as long, at {len(all_ours) / spent:,.0f} a second",
                f"at most {most} times",
                times <= most,
            )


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
