"""The console on a trimmed board."""

import pytest
from support import specimens

from blackboard import Board, Team
from blackboard.features.history.verbs.reading import view_of

from .drawing import drawn, followed, link, read
from .test_every_screen import addresses


@pytest.fixture(scope="module")
def trimmed(tmp_path_factory):
    """A board with every kind of record, its screens' addresses, and a value that has gone."""
    folder = tmp_path_factory.mktemp("trimmed")
    with (
        Board.open(folder / "board", agent="boss", create=True) as board,
        Board.open(folder / "board", agent="owner") as owner,
    ):
        specimens.populate(board, "word", folder)
        gone = [board.state.put("n", f"value {n}", expect=n) for n in range(4)][1]
        screens = addresses(board)
        owner.trim(board.head() + 1, to=folder / "cold")
        board.observe("a", "It follows")
        yield board, screens, gone, folder / "cold"


def test_everyday_screens_need_no_cold_storage(trimmed):
    board, screens, gone, cold = trimmed
    away = cold.rename(cold.with_name("away"))
    try:
        for path, asked in screens:
            if path != "/run" and "id" not in asked:
                assert 'class="failure"' not in drawn(board, path, **asked), (path, asked)
        assert "It follows" in read(board, "/events")
        assert "mistyped or has been trimmed" in read(board, "/record", id=gone.id)
    finally:
        away.rename(cold)


@pytest.mark.parametrize("more", [{}, {"cold": "yes"}, {"at": "floor"}])
def test_every_screen_opens(trimmed, more):
    board, screens, _, _ = trimmed
    more = {"at": board.status().trimmed_through - 1} if "at" in more else more
    for path, asked in screens:
        if path != "/run" or more:
            assert 'class="failure"' not in drawn(board, path, **asked, **more), (path, asked)


def test_trimmed_events_are_a_link_away(trimmed):
    board, _, gone, _ = trimmed
    assert len(followed(board, "/events")) == 1
    asked = link(drawn(board, "/events"), "Include cold storage")
    for reaching in asked, {"since": "2001-01-01"}:
        assert f" {board.events().total} events" in read(board, "/events", **reaching)
    assert "value 1" in read(board, "/record", id=gone.id[:10], topics=["state.>"])
    assert "No record has" in read(board, "/record", id=gone.id, topics=["other"])


def test_a_chain_opens_from_a_record_that_has_outlasted_its_root(still, tmp_path):
    team = Team("t")
    team.agent(on="job", name="a")(lambda wake: wake.board.observe("found", "It stays"))
    team.run(still, until_idle=True)
    for _ in range(3):
        still.publish("job", {})
        team.run(still, until_idle=True)
    kept = still.events("found")[0]
    before = read(still, "/chain", id=kept.id)
    with Board.open(still.location, agent="owner") as owner:
        owner.trim(still.head() + 1, to=tmp_path / "cold")
    assert not view_of(still).event(kept.root)
    assert link(drawn(still, "/record", id=kept.id), "Show more")
    assert still._session.replica.opened_whole is None
    assert read(still, "/chain", id=kept.id).partition(" The board is trimmed")[0] == before
