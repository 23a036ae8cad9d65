"""Recall@10 on a clean board, on one that is 80% stale chatter, and on that one once curated.

The chatter is in the board's own words: halves of its memories spliced with words of its queries.
A few are pinned or relied on by a decision, to see that these stay. `--data` is as for
recall_quality. A last board times one pass over 100,000 memories.
"""

import json
import random
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta

from blackboard_agents.curator import curate

from .harness import Result, notes, seconds

LOGS = ["embedded"]
CHATTER_PER_MEMORY = 4
STALE = datetime.now(UTC) - timedelta(days=90)


def chatter(store, dice):
    def some_words(text):
        words = text.split()
        start = dice.randrange(len(words) // 2 + 1)
        return words[start : start + len(words) // 2 + 1]

    for _ in range(CHATTER_PER_MEMORY * len(store["memories"])):
        memory, query = dice.choice(store["memories"]), dice.choice(store["queries"])
        text = " ".join(some_words(query["query"]) + some_words(memory["text"]))
        confidence = dice.uniform(0.05, 0.29)
        yield {"topic": "memory", "text": text, "confidence": confidence, "observed_at": STALE}


def shares(board, store, number):
    for query in store["queries"]:
        found = [number.get(hit.id) for hit in board.recall(query["query"], limit=11)]
        top = [n for n in found if n != query.get("ignore", -1)][:10]
        yield len(set(top) & set(query["relevant"])) / len(query["relevant"])


def measure(board, store, scores):
    """Add to the scores, and say of each protected record whether it was put away."""
    board.observe_many([{"topic": "memory", **each} for each in store["memories"]])
    number = {event.id: n for n, event in enumerate(board.events())}
    scores["clean"] += shares(board, store, number)
    head = board.head()
    board.observe_many(list(chatter(store, random.Random(1))))
    protected = board.events(after=head)[:10]
    for each in protected[:5]:
        board.memory.pin(each)
    board.decide("plan", "Carry on", because=protected[5:])
    protected.append(board.observe("memory", "Certain", confidence=0.9, observed_at=STALE))
    scores["dirty"] += shares(board, store, number)
    curate(board)
    scores["curated"] += shares(board, store, number)
    return [board.get(each).status != "current" for each in protected]


def run(bench):
    files = sorted(bench.data.glob("recall-*.json")) if bench.data else []
    if not files:
        yield Result("Recall@10 after curation", "not run: it needs `--data`")
    for file in files:
        name, scores, lost = file.stem.removeprefix("recall-"), defaultdict(list), []
        for store in json.loads(file.read_text()):
            with bench.board() as board:
                lost += measure(board, store, scores)
        clean, dirty, curated = (100 * statistics.mean(each) for each in scores.values())
        yield Result(f"Recall@10, {name}, clean", f"{clean:.1f}")
        yield Result(f"Recall@10, {name}, 80% chatter", f"{dirty:.1f}")
        met = curated >= clean - 2
        yield Result(f"Recall@10, {name}, curated", f"{curated:.1f}", "within 2 of clean", met)
        yield Result(
            f"Protected put away, {name}", f"{sum(lost)} of {len(lost)}", "0", not any(lost)
        )
    with bench.board() as board:
        count = board.observe_many({**n, "observed_at": STALE} for n in notes(bench.sized(100_000)))
        took = seconds(lambda: curate(board))
        changes = board.memory.changes(limit=1).total
        yield Result(f"A pass over {count:,} memories", f"{took:.1f} s, {changes:,} changes")
