"""A write whose reply is lost lands once, whichever server the next try reaches."""

import json
import os
import subprocess
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, islice

import pytest
from support import warm
from support.relay import Relay
from support.thin import token_for

from blackboard import Board, Conflict, Denied, Team, Unavailable
from blackboard.features.access.verbs.tokens import Tokens
from blackboard.features.observations.verbs import ObservationVerbs
from blackboard.interfaces.http.calls import served as routes
from blackboard.kernel.write.internal import internal
from blackboard.kernel.write.session import Session
from blackboard.remote import answers
from blackboard.remote.request import Request


def story(board, token=None):
    """Writes of every shape. Gives what their callers learnt."""
    told = [board.observe("a", "Seen").text, board.state.put("n", 1).version]
    told.append(board.state.update("n", lambda n: n + 1).value)
    told.append(board.observe_many({"topic": "a", "text": f"n{n}"} for n in range(3)))
    board.agenda.subscribe("scout", on=["ask.>"])
    with Board.open(board.location, agent="asker", token=token) as asker:
        told.append(asker.request("ask.price", {}, timeout=0.05))
    told.append(
        board.agenda.finish(board.agenda.next(), observe=[{"topic": "b", "text": "7"}]).status
    )
    with board.runs.start("Work", name="friday") as run:
        board.tasks.add("Fix it")
        run.board.orient()
        board.inbox.send("scout", "Hurry")
        told += ["Hurry" in run.board.news().text, run.board.news().text]
        with run.board.tasks.claim_next(wait=5) as claim:
            told += [claim.step("look", lambda: 3), claim.note("Nearly").text]
            claim.checkpoint(pending=["Test it"])
            told.append(claim.done("Fixed").status)
    return told, [each.type for each in board.events(types=[">"])]


def test_lost_replies_change_nothing(served, relay, relayed, tmp_path):
    relay.lose_every_first_reply()
    with Board.open(tmp_path / "near", agent="scout", create=True) as near:
        assert story(relayed, token_for(served, "asker")) == story(near)
    assert relay.seen[1::2] == relay.seen[2::2] != []


def test_every_stock_verb_that_writes_can_be_given_a_key():
    writing = [verb for _, verb in routes().values() if verb.writes]
    assert len(writing) > 60
    assert [v.name for v in writing if "idempotency_key" not in v.hints] == []


@internal(writes=True)
def count_on(session: Session, mark: bytes) -> tuple[bytes, list[int]]:
    """It has no key, makes several commits, and goes by what it reads between them."""
    publish, heads = ObservationVerbs(session).publish, []
    for _ in range(3):
        heads.append(session.view().position)
        publish("count", {"after": heads[-1], "fresh": os.urandom(4).hex()})
    return mark, heads


def test_several_commits_with_no_key_land_once_and_give_the_first_result(
    served, relay, relayed, monkeypatch
):
    monkeypatch.setattr(answers, "_served", {count_on.name: count_on}.get)
    relay.lose_every_first_reply()
    mark, heads = count_on(relayed._session, b"\xff")
    assert (mark, heads) == (b"\xff", [each.data["after"] for each in served.board.events("count")])
    assert len(heads) == 3


def test_a_try_that_another_has_overtaken_gives_the_first_result(served, thin, monkeypatch):
    monkeypatch.setattr(answers, "_served", {count_on.name: count_on}.get)
    request = Request(thin._session, count_on.name, count_on.verb, {"mark": b""}, {})
    assert request.ask() == request.ask()  # the second does not know that it is a repeat
    assert len(served.board.events("count")) == 3


@internal()
def total(session: Session, numbers: Iterable[int]) -> int:
    return sum(numbers)


def test_every_try_carries_all_of_an_iterator(relay, relayed, monkeypatch):
    monkeypatch.setattr(answers, "_served", {total.name: total}.get)
    relay.lose_every_first_reply()
    assert total(relayed._session, iter([1, 2])) == 3


def trim_the_value(board, cold):
    with Board.open(board.location, agent="owner") as owner:
        owner.state.put("n", 2, expect=1)
        owner.trim(owner.state.put("n", 3, expect=2).position, to=cold)


def test_a_trim_between_tries_makes_no_second_write(served, relay, relayed, tmp_path):
    fates = iter([lambda: "drop", lambda: trim_the_value(served.board, tmp_path / "cold")])
    relay.fate = lambda name: next(fates, lambda: None)()
    first = relayed.state.put("n", 1)
    assert (first.value, first.version, relayed.state.get("n").version) == (1, 1, 3)
    assert len(served.board.events("state.n")) == 3
    assert served.board._session.view().floor() > first.position


def test_it_goes_on_through_an_outage_and_then_says_what_may_have_landed(
    served, relay, relayed, monkeypatch
):
    statuses = iter([404, 408, 502, 524])
    relay.fate = lambda name: next(statuses, None)
    relayed.publish("a", {})
    monkeypatch.setattr("blackboard.remote.tries.PATIENCE_SECONDS", 0.1)
    for fate, said, landed in ((429, "Nothing was written", 1), ("drop", "may have landed", 2)):
        relay.fate = lambda name, fate=fate: fate
        with pytest.raises(Unavailable, match=said):
            relayed.publish("a", {})
        assert len(served.board.events("a")) == landed


def test_a_refusal_after_a_lost_reply_says_that_the_write_may_have_landed(served, relay, relayed):
    fates = iter(["drop", 401])
    relay.fate = lambda name: next(fates)
    with pytest.raises(Denied, match="may have landed"):
        relayed.publish("a", {})
    assert len(served.board.events("a")) == 1


def test_what_the_server_cannot_reach_is_said_in_its_own_words(served, relay, relayed, tmp_path):
    old = served.board.state.put("n", 1)
    trim_the_value(served.board, tmp_path / "cold")
    (tmp_path / "cold").rename(tmp_path / "away")
    raised = []
    for board in (relayed, served.board):
        with pytest.raises(Unavailable) as error:
            board.at(old.position).state.get("n")
        raised.append(error.value.args)
    relay.seen.clear()
    with pytest.raises(Unavailable, match=r"^This needs the board's cold storage"):
        relayed.sql("from state")
    assert raised[0] == raised[1] and len(relay.seen) == 1


def test_a_repeat_of_a_trimmed_write_is_not_to_be_retried(served, relay, relayed, tmp_path):
    relayed.publish("a", {}, idempotency_key="once")
    relayed.state.put("n", 1)
    trim_the_value(served.board, tmp_path / "cold")
    (tmp_path / "cold").rename(tmp_path / "away")
    relay.seen.clear()
    with pytest.raises(Conflict, match=r"made earlier.*cold storage") as raised:
        relayed.publish("a", {}, idempotency_key="once")
    assert len(relay.seen) == 1 and "may have landed" not in str(raised.value)

    team, tries = Team("repeating"), []

    @team.agent(on="jobs", name="scout", max_attempts=1)
    def repeat(wake):
        tries.append(wake.agent)
        wake.board.publish("a", {}, idempotency_key="once")

    served.board.publish("jobs", {})
    assert team.run(relayed, until_idle=True).parked == len(tries) == 1


def test_a_claim_outlasts_a_connection_that_goes_silent(relay, relayed, monkeypatch):
    monkeypatch.setattr("blackboard.remote.tries._LEAST_SILENCE_SECONDS", 0.1)
    is_first, renewed = iter([True]), threading.Event()

    def fate(name):
        if name != "tasks.renew":
            return None
        return renewed.wait(10) and 502 if next(is_first, False) else renewed.set()

    relay.fate = fate
    with relayed.tasks.claim(relayed.tasks.add("Fix it"), lease=1.2):
        assert renewed.wait(5)


@contextmanager
def serve(location, home, port=0):
    words = ["serve", "--port", str(port), "--json", "--board", location]
    environment = {**os.environ, "BLACKBOARD_HOME": str(home)}
    with warm.Python("-m", "blackboard", *words, stdout=subprocess.PIPE, env=environment) as server:
        try:
            yield server, json.loads(server.stdout.readline())["url"]
        finally:
            server.kill()


def test_servers_that_share_their_keys_stand_behind_one_address(nats_server, tmp_path, monkeypatch):
    monkeypatch.setenv("BLACKBOARD_KEYS", str(tmp_path / "keys"))
    location = f"{nats_server.url}/{tmp_path.name[-20:]}"
    with ExitStack() as stack:
        near = stack.enter_context(Board.open(location, create=True))
        token, _ = Tokens(near).add("scout", "asker", read_only=False, topics=[])
        servers = [stack.enter_context(serve(location, tmp_path / home)) for home in "ab"]
        relay = stack.enter_context(Relay(*(url for _, url in servers)))
        board = stack.enter_context(Board.open(relay.url, token=token))
        relay.lose_every_first_reply()
        with Board.open(tmp_path / "near", agent="scout", create=True) as alone:
            assert story(board, token) == story(alone)

        numbers, watching = count(), board.watch("tick", timeout=20)
        for ended in (None, servers[0][0]):
            if ended:
                ended.kill()
                relay.fate = lambda name: None
            sent = [board.publish("tick", {"n": next(numbers)}) for _ in range(3)]
            assert list(islice(watching, 3)) == sent


@pytest.mark.parametrize("how", [pytest.param("kill", marks=pytest.mark.slow), "terminate"])
def test_a_watch_outlasts_a_restart(tmp_path, how):
    location = str(tmp_path / "board")
    with Board.open(location, create=True) as near, ThreadPoolExecutor() as threads:
        token, _ = Tokens(near).add("scout", read_only=True, topics=["tick"])
        with serve(location, tmp_path) as (server, url), Board.open(url, token=token) as board:
            watching = board.watch("tick")
            sent = [near.publish("tick", {})]
            assert next(watching) == sent[0]
            heard = threads.submit(lambda: [sent[0], *islice(watching, 2)])
            board.head()
            getattr(server, how)()
            server.wait(8)  # an open wait must not hold it for its 10 seconds of grace
            sent.append(near.publish("tick", {}))
            with serve(location, tmp_path, url.rpartition(":")[2]):
                sent.append(near.publish("tick", {}))
                assert heard.result(20) == sent
