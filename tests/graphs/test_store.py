"""The store, beside LangGraph's own."""

import asyncio
import random

import pytest
from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from support.third_kind import embedded_and_thin

from blackboard import Invalid
from blackboard.langgraph import BlackboardStore

LABELS = ["a", "ab", 'é "~']
FILTERS = [None, {"n": 1}, {"n": {"$gt": 0, "$lte": 2}}, {"n": {"$ne": 1}}, {"absent": None}]
FILTERS += [{"in": {"n": {"$lt": 2}}}, {"tags": ["a"]}, {"n": {"$gte": 2}, "tags": {"$eq": []}}]


def random_op(chance):
    def path(least, labels=LABELS):
        return tuple(chance.choices(labels, k=chance.randint(least, 2)))

    key, n = chance.choice(["k", "a", ""]), chance.randrange(4)
    value = {"n": n, "in": {"n": chance.randrange(4)}, "tags": list(path(0))}
    rules = [MatchCondition(end, path(0, [*LABELS, "*"])) for end in ("prefix", "suffix")]
    return chance.choice(
        [
            PutOp(path(1), key, value),
            PutOp(path(1), key, value),
            PutOp(path(1), key, None),
            GetOp(path(1), key),
            SearchOp(path(0), chance.choice(FILTERS), limit=100),
            ListNamespacesOp(tuple(rules[: n % 3]), chance.choice([None, 1]), n + 1, n % 2),
        ]
    )


def comparable(result):
    """LangGraph fixes no order between namespaces, so only that within each is compared."""
    if isinstance(result, list):
        return sorted(map(comparable, result), key=lambda each: each[0])
    return (result.namespace, result.key, result.value) if hasattr(result, "key") else result


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (2, 3, 4))])
def test_it_agrees_with_the_store_in_memory(board, seed):
    chance, ours, theirs = random.Random(seed), BlackboardStore(board), InMemoryStore()
    for step in range(150):
        ops = [random_op(chance) for _ in range(chance.randint(1, 5))]
        expected = []
        for op in ops:
            # InMemoryStore goes on listing a namespace that was emptied, or only read.
            for namespace in [name for name, items in theirs._data.items() if not items]:
                del theirs._data[namespace]
            expected += [None] if isinstance(op, PutOp) else theirs.batch([op])
        theirs.batch(ops)
        found = ours.batch(ops) if step % 5 else asyncio.run(ours.abatch(ops))
        assert list(map(comparable, found)) == list(map(comparable, expected)), (step, ops)
    everything = ours.search((), limit=100)
    assert len(everything) > 10
    assert ours.search((), offset=3, limit=4) == everything[3:7]


@embedded_and_thin
def test_a_query_ranks_by_words_and_bad_values_write_nothing(board):
    store = BlackboardStore(board)
    store.put(("u",), "food", {"text": "Likes pizza"})
    store.put(("u",), "hidden", {"text": "Deploys"}, index=False)
    store.put(("u",), "work", {"notes": ["Deploys on Fridays"]})
    found = store.search(("u",), query='when "deploying" NEAR(')
    assert [(i.key, i.score) for i in found] == [("work", 1), ("food", None), ("hidden", None)]
    assert len(store.search(("u",), query="?")) == 3
    with pytest.raises(Invalid, match="bytes"):
        store.batch([PutOp(("u",), "fine", {}), PutOp(("u",), "bad", {"a": b"1"})])
    assert board.sql("select count(*) from graph_items").fetchall() == [(3,)]


@pytest.mark.parametrize("edge", [2**53, -(2**63), 10**400])
def test_large_integers_are_compared_exactly(board, edge):
    store = BlackboardStore(board)
    store.batch([PutOp(("n",), str(step), {"n": edge + step}) for step in (-1, 0, 1)])

    def keys(sign, other):
        return [
            item.key for item in store.search(("n",), filter={"n": {sign: other}}, limit=10**30)
        ]

    assert keys("$gt", edge) == keys("$gt", str(edge)) == keys("$eq", edge + 1) == ["1"]
    assert keys("$lte", edge) == ["-1", "0"]
    assert len(keys("$gte" if edge > 0 else "$lt", 0.5)) == 3
