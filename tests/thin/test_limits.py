"""A token's limits hold for calls that the library's own client would never make."""

import json

import pytest
from support.thin import token_for

from blackboard import BlackboardError, Board, NotFound
from blackboard.control.thin import commits, staged
from blackboard.control.thin.staged import Staged
from blackboard.interfaces.http import calls
from blackboard.remote import bulk

ID, OTHER_ID = "0" * 20, "1" * 20
SEEN = {"topic": "mine.x", "text": "Seen"}
CHOSEN = {"topic": "mine.x", "choice": "This", "reason": "Because"}


@pytest.fixture
def limited(served):
    with Board.open(served.url, token=token_for(served, "scout", topics=["mine.>"])) as board:
        yield board._session


@pytest.fixture
def secret(served):
    return served.board.observe("other.x", "Secret")


@pytest.fixture
def acknowledge(served, limited):
    """Ends a call of the token's agent with these staged writes. Gives its error's code."""
    with Board.open(served.board.location, agent="scout") as near:
        near.agenda.subscribe("scout", on="mine.job")
        job = served.board.publish("mine.job", {})
        ending = {"id": near.agenda.next().id, "cost": 0}

    def acknowledge(*made, cause=job.id):
        write = commits.Write(
            ID, ("scout", "run", cause), None, "acknowledge", ending, [*made], False
        )
        [outcome] = commits.commit(limited, 0, [write]).result
        return outcome["code"] if isinstance(outcome, dict) else None

    return acknowledge


@pytest.mark.parametrize("collection", [list, tuple, set])
def test_a_load_cites_no_record_outside_its_topics(served, limited, secret, collection):
    for refs in ([secret.id], [f"{secret.id}\n"], [(f"{secret.id}\n",)]):
        with pytest.raises(NotFound):
            bulk.store(limited, [{**SEEN, "supports": collection(refs)}], ["It"], 0, 0, True, "k")
    assert served.board.events("mine.>") == []


def test_evidence_from_a_checkout_names_no_record_outside_its_topics(
    served, limited, secret, acknowledge
):
    arguments, found = {**CHOSEN, "because": ["./a.py"]}, {"./a.py": (secret.id, [])}
    sent = limited.send("decide", Board.decide, arguments, {"evidence": found})
    assert acknowledge(Staged("decide", {**arguments, "topic": "mine.y"}, found, [ID])) is None
    assert [*sent.because, *served.board.get(ID).because] == ["./a.py"] * 2


def test_a_worker_cannot_pass_off_a_record_as_one_that_it_staged(
    served, limited, secret, acknowledge
):
    citing = Staged("observe", {**SEEN, "contradicts": [secret.id]}, {}, [OTHER_ID])
    for ids in ([ID, secret.id], [secret.id]):
        earlier = Staged("observe", SEEN, {}, ids)
        with pytest.raises(BlackboardError):
            staged.decide(limited, [earlier], citing)
        assert acknowledge(earlier, citing) is not None
    assert served.board.events("mine.x") == []


def test_a_staged_write_cannot_take_the_id_of_a_record(served, secret, acknowledge):
    assert acknowledge(Staged("observe", SEEN, {}, [secret.id])) == "conflict"
    assert served.board.get(secret.id) == secret


def test_a_workers_write_has_no_cause_outside_its_topics(served, secret, acknowledge):
    assert acknowledge(Staged("observe", SEEN, {}, [ID]), cause=secret.id) == "denied"
    assert acknowledge(Staged("observe", SEEN, {}, [ID])) is None


def test_a_worker_answers_no_request_outside_its_topics(served, acknowledge):
    served.board.request("other.ask", {}, timeout=0)
    [asked] = served.board.events("other.ask")
    assert acknowledge(Staged("reply", {"request": asked.id, "data": {}}, {}, [ID])) is not None


def test_the_public_routes_see_through_a_wrapped_id(served, secret):
    token = served.tokens.find(token_for(served, "scout", topics=["mine.>"]))
    body = json.dumps({**SEEN, "supports": [[f"{secret.id}\n"]]}).encode()
    with pytest.raises(NotFound):
        calls.prepared(served.board, token, "observe", body, None, None)
