"""A trimmed board through its server."""

import time

import httpx
import pytest
from support.console import serving

from blackboard import Board, Conflict, NotFound
from blackboard.operations.doctor import cold_watch
from blackboard.remote import pages

from .test_reading import count, trim, unmount

pytestmark = pytest.mark.parametrize("location", ["embedded"], indirect=True)


def secret(service):
    return service.tokens.add("reader", read_only=False, topics=[], stored=False)[0]


def test_a_stream_misses_nothing_or_is_refused(board, owner, cold, tmp_path):
    written = count(board)
    floor = trim(owner, cold).through
    written += count(board, 2)
    with serving(board) as (service, site):
        headers = {"authorization": f"Bearer {secret(service)}"}

        def stream(after):
            asked = {"topic": "state.>", "after": after, "timeout": 0}
            return httpx.get(f"{site}/v1/watch", params=asked, headers=headers, trust_env=False)

        def ids(reply):
            return [int(line[4:]) for line in reply.text.splitlines() if line.startswith("id: ")]

        unmount(cold)
        assert ids(stream(floor)) == [each.position for each in written[-2:]]
        assert (refused := stream(0)).status_code == 503 and "cold storage" in refused.text
        (tmp_path / "unmounted").rename(cold)
        assert ids(stream(0)) == [each.position for each in written]


def test_a_thin_client_reads_what_was_trimmed(board, owner, cold, monkeypatch):
    monkeypatch.setattr(pages, "WINDOW", 2)
    written = [each for name in "abc" for each in count(board, 3, name)]
    trim(owner, cold)
    with serving(board) as (service, site), Board.open(site, token=secret(service)) as thin:
        assert thin.get(written[1].id) == board.get(written[1].id)
        with pytest.raises(NotFound, match="may have been trimmed"):
            thin.observe("a", "b", supports=[written[1].id])
        watched = thin.watch("state.>", after=0, timeout=0)
        assert [each.position for each in watched] == [each.position for each in written]
        first, events = thin.state.list(limit=1), thin.events("state.>", limit=1)
        assert [*first, *thin.state.list(cursor=first.cursor, limit=1)] == [
            *board.state.list(limit=2)
        ]
        count(board)
        trim(owner, cold)
        assert events.total == len(written)
        with pytest.raises(Conflict, match="trimmed since"):
            first.total  # noqa: B018


def eventually(is_so):
    deadline = time.monotonic() + 10
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_server_tells_of_its_cold_storage(board, owner, cold, monkeypatch, caplog, run):
    monkeypatch.setattr(cold_watch, "LOOK_SECONDS", 0.02)
    count(board)
    trim(owner, cold)
    with serving(board) as (service, site), httpx.Client(trust_env=False) as client:
        monkeypatch.setenv("BLACKBOARD_TOKEN", secret(service))

        def says(is_sound):
            reply = client.get(f"{site}/readyz").raise_for_status()
            return reply.json() == {"ready": True, "cold_storage": is_sound}

        eventually(lambda: says(True))
        assert run(site, "doctor").status == 0
        unmount(cold)
        eventually(lambda: says(False))
        found = run(site, "doctor")
    assert found.status == 7 and str(cold) in found.out
    assert caplog.text.count("Trimmed history cannot be read") == 1
