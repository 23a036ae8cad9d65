"""Reads of a trimmed board give what they gave before, and need cold storage only for its part."""

import pytest

from blackboard import NotFound, Unavailable


def count(board, times=5, name="n"):
    first = next((each.version for each in board.state.list() if each.name == name), 0)
    return [board.state.put(name, n, expect=n) for n in range(first, first + times)]


def trim(owner, cold):
    return owner.trim(owner.head() + 1, to=cold)


def unmount(cold):
    cold.rename(cold.with_name("unmounted"))


def test_a_trimmed_record_can_be_read_but_not_cited(board, owner, cold):
    old = board.get(count(board)[2].id)
    trim(owner, cold)
    assert board.get(old.id) == board.get(old.id[:8]) == old
    with pytest.raises(NotFound, match="may have been trimmed.*`get`.*changed or cited"):
        board.observe("a", "It rests on this", supports=[old.id])
    with pytest.raises(NotFound, match="may have been trimmed"):
        board.tasks.reopen(old.id)


def test_a_mistyped_id_is_told_from_a_trimmed_one(board, owner, cold):
    values = count(board)
    trim(owner, cold)
    with pytest.raises(NotFound, match="No record has"):
        board.get("0123456789ab")
    assert board._session.replica.opened_whole is None
    unmount(cold)
    assert board.get(values[-1].id) == values[-1]
    with pytest.raises(NotFound, match="No record has"):
        board.get("not-an-id")
    with pytest.raises(Unavailable, match="mistyped or has been trimmed.*cold storage"):
        board.get(values[2].id)
