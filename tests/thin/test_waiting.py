"""Waits through a server: long ones, many, and cancelled ones."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from blackboard import BlackboardError
from blackboard.interfaces.http import calls


def test_a_wait_outlasts_the_servers_limit(served, relayed, relay, monkeypatch):
    monkeypatch.setattr(calls, "MAX_WAIT_SECONDS", 0.05)

    def after_three(name, work):
        while relay.seen.count(name) < 3:
            time.sleep(0.01)
        return work()

    with ThreadPoolExecutor() as threads:
        task = threads.submit(after_three, "tasks.claim_next", lambda: served.board.tasks.add("Go"))
        assert relayed.tasks.claim_next(wait="1h").task.id == task.result().id

        def answer():
            [asked] = served.board.events("ask")
            return served.board.agenda.reply(asked, {"price": 7})

        reply = threads.submit(after_three, "request", answer)
        assert relayed.request("ask", {}, timeout=60) == reply.result()
    assert relayed.tasks.claim_next(wait=0.15) is None


def test_many_waits_hold_no_thread_each(served, thin):
    def own_threads():
        return sum(each.name.startswith("blackboard-") for each in threading.enumerate())

    async def work():
        before, start = own_threads(), thin.head()
        waits = [asyncio.create_task(anext(thin.watch("a", after=start))) for _ in range(150)]
        while len(thin._session.line.waits) < len(waits):
            await asyncio.sleep(0.01)
        assert own_threads() <= before + 3
        event = served.board.publish("a", {})
        assert await asyncio.gather(*waits) == [event] * len(waits)

    asyncio.run(work())


def test_a_cancelled_wait_takes_nothing_later(served, thin):
    async def work():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(thin.tasks.claim_next.aio(wait=60), 0.1)

    asyncio.run(work())
    served.board.tasks.add("Fix it")
    assert thin.tasks.claim_next(wait=1)
    assert len(served.board.events(types=["task.claimed"])) == 1


def test_a_claim_that_was_taken_as_its_caller_left_is_given_back(served, relayed, relay):
    task = served.board.tasks.add("Fix it")
    relay.fate = lambda name: "drop"

    async def work():
        waiting = asyncio.create_task(relayed.tasks.claim_next.aio(wait=60))
        while len(relay.seen) < 5:  # it now pauses before its next try
            await asyncio.sleep(0.005)
        assert served.board.get(task).holder == "scout"
        waiting.cancel()
        relay.fate = lambda name: None
        with pytest.raises(asyncio.CancelledError):
            await waiting

    asyncio.run(work())
    assert served.board.tasks.ready()[0].id == task.id


def test_closing_ends_a_watch_quietly_and_a_wait_with_an_error(thin):
    with ThreadPoolExecutor() as threads:
        first, second = thin.watch(), thin.watch()
        watched = [threads.submit(list, each) for each in (first, second)]
        waited = threads.submit(thin.tasks.claim_next, wait=60)
        while len(thin._session.line.waits) < 3:
            time.sleep(0.01)
        first.close()
        assert watched[0].result(5) == []
        thin.close()
        assert watched[1].result(5) == []
        with pytest.raises(BlackboardError, match="closed"):
            waited.result(5)


def test_a_watch_does_not_show_what_was_erased_after_it_was_fetched(thin):
    _, secret = thin.observe("a", "First"), thin.observe("a", "Secret")
    watching = thin.watch("a", after=0, timeout=0, types=["observation.recorded"])
    assert next(watching).text == "First"
    thin.erase(secret, reason="A secret")
    assert [(each.id, each.text) for each in watching] == [(secret.id, "")]


def test_an_activation_that_its_caller_did_not_get_is_given_back(served, relayed, relay):
    relayed.agenda.subscribe("scout", on=["ask.>"])
    asked = served.board.publish("ask.price", {})
    sent, left = threading.Event(), threading.Event()
    relay.fate = lambda name: sent.set() or (left.wait(5) and None)

    async def work():
        taking = asyncio.create_task(relayed.agenda.next.aio())
        await asyncio.to_thread(sent.wait)
        taking.cancel()
        asyncio.get_running_loop().call_later(0.05, left.set)
        with pytest.raises(asyncio.CancelledError):
            await taking

    asyncio.run(work())
    relayed.close()
    assert len(served.board.events(types=["activation.started"])) == 1
    assert served.board.agenda.next().events == [asked]
