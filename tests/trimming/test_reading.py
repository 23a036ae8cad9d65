"""Reads of a trimmed board give what they gave before, and need cold storage only for its part."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from blackboard import Conflict, NotFound, Unavailable
from blackboard.features.history.verbs import watch
from blackboard.features.history.verbs.feed import EventFilter, Feed
from blackboard.kernel.index.view import View
from blackboard.kernel.write import pages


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
    with pytest.raises(NotFound, match=r"may have been trimmed.*`get`.*changed or cited"):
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
    with pytest.raises(Unavailable, match=r"mistyped or has been trimmed.*cold storage"):
        board.get(values[2].id)


def everything(board):
    """What each general read gives."""
    head, old = board.head(), board.events("state.>")[1]

    def read(host):
        pages = [
            host.events(),
            host.events(after=old.position, types=[">"], by="tester"),
            host.audit("tester"),
            host.audit(old.id),
            host.diff(old.position, head),
            host.diff(old.position),
        ]
        return [([*page], page.total) for page in pages]

    return read


def test_general_reads_are_whole_on_every_host(board, owner, cold, new_host):
    count(board)
    board.observe("a", "It stays")
    read = everything(board)
    before = read(board)
    assert trim(owner, cold).moved
    assert read(board) == read(new_host()) == before


def test_what_follows_the_floor_needs_no_cold_storage(board, owner, cold, new_host):
    count(board)
    floor = trim(owner, cold).through
    unmount(cold)
    later = [new_host(agent="latecomer").observe("a", text) for text in "xyz"]
    page = board.events(after=floor, limit=2)
    rest = board.events(after=floor, cursor=page.cursor)
    assert page.total == 3 and [each.id for each in (*page, *rest)] == [each.id for each in later]
    assert len(board.audit(later[0].id)) == 1 and len(board.audit("latecomer")) >= 3
    assert len(board.diff(floor + 1)) == 3 == len([*board.watch(after=floor, timeout=0)])
    for reach in (board.events, lambda: board.audit("tester"), board.set_aside):
        with pytest.raises(Unavailable, match="cold storage"):
            reach()
    with pytest.raises(Unavailable, match=f"after position {floor} can be read"):
        board.events(after=floor - 1)
    with pytest.raises(Unavailable, match="cold storage"):
        next(board.watch(after=0))


def test_commits_that_were_set_aside_are_all_listed(board, owner, cold, new_host):
    log = board._session.replica.log
    count(board)
    [entry] = log.read(log.head().sequence - 1, log.head().sequence)
    log.append(entry.data)
    before = board.set_aside()
    for _ in range(2):
        count(board)
        trim(owner, cold)
    assert len(before) == 1 and board.set_aside() == new_host().set_aside() == before


def test_lists_that_a_trim_overtakes_keep_their_items(board, owner, cold, monkeypatch):
    monkeypatch.setattr(pages, "_BATCH", 2)
    count(board)
    trim(owner, cold)
    floor, values = board.head(), count(board, 8)
    every, differences = [*board.events(after=floor)], [*board.diff(values[1].position)]
    slow, first = board.events(after=floor), board.events(after=floor, limit=3)
    past, diff = board.at(values[3].position), board.diff(values[1].position, limit=0)
    trim(owner, cold)
    assert [*slow] == every and first.total == 8
    assert [*first, *board.events(after=floor, cursor=first.cursor)] == every
    assert [*board.diff(0, cursor=diff.cursor)] == differences
    assert past.state.get("n") == values[3]


def test_a_cursor_among_records_does_not_outlive_a_trim(board, owner, cold):
    for name in "abc":
        count(board, 3, name)
    for _ in range(2):
        first = board.state.list(limit=1)
        assert [*first, *board.state.list(cursor=first.cursor)] == board.state.list()
        trim(owner, cold)
        with pytest.raises(Conflict, match="trimmed since this list was begun"):
            board.state.list(cursor=first.cursor)


def test_a_read_that_a_trim_interrupts_is_made_again(board, owner, cold, monkeypatch):
    old, get = board.get(count(board)[2].id), View.get

    def interrupted(view, ref):
        monkeypatch.setattr(View, "get", get)
        trim(owner, cold)
        return view.events_at([old.position])[0]

    monkeypatch.setattr(View, "get", interrupted)
    assert board.get(old.id) == old


def test_a_slow_watcher_misses_nothing(board, owner, cold, monkeypatch):
    monkeypatch.setattr(watch, "_BATCH", 3)
    watching, written, seen = board.watch("state.>", timeout=0.05), [], []
    for _ in range(3):
        written += count(board, 6)
        seen += islice(watching, 2)
        trim(owner, cold)
    board.erase(board.observe("a", "Secret").id, reason="Secret")
    written += count(board, 2)
    expected = [each.position for each in written]
    assert [each.position for each in (*seen, *watching)] == expected

    async def from_the_start():
        return [each.position async for each in board.watch("state.>", after=0, timeout=0.05)]

    assert asyncio.run(from_the_start()) == expected


def test_an_idle_watcher_needs_no_cold_storage(board, owner, cold):
    with board.watch("rare") as watching, ThreadPoolExecutor() as pool:
        try:
            coming = pool.submit(next, watching)
            count(board)
            board.tasks.claim_next(wait=0.1)  # the listener has now seen those writes
            trim(owner, cold)
            unmount(cold)
            noted = board.observe("rare", "At last")
            assert coming.result(10).id == noted.id
        finally:
            watching.close()
    assert board._session.replica.opened_whole is None


def test_a_stream_passes_from_cold_storage_to_the_present(board, owner, cold):
    written = count(board)
    trim(owner, cold)
    written += count(board, 2)
    feed = Feed(board, lambda event: b"")
    events, through = feed.read_older(EventFilter("state.>", []), 0)
    assert [each.position for each in events] == [each.position for each in written]
    assert through == board.head()


@pytest.mark.slow
def test_readers_miss_nothing_while_another_host_writes_and_trims(board, cold, new_host):
    elsewhere, written = new_host(agent="owner"), []

    def work():
        for _ in range(12):
            written.extend(each.position for each in count(elsewhere, 25))
            trim(elsewhere, cold)

    def watched():
        return [each.position for each in islice(board.watch("state.>", after=0, timeout=60), 300)]

    with ThreadPoolExecutor() as pool:
        working, watchers, lists = pool.submit(work), [pool.submit(watched) for _ in "ab"], []
        while not working.done():
            after = max(0, board.head() - 30)
            page = board.events("state.>", after=after)
            lists.append((after, [each.position for each in page]))
        working.result()
        assert [each.result() for each in watchers] == [written, written]
    for after, listed in lists:
        assert listed == [each for each in written if each > after][: len(listed)]


def test_a_page_of_records_goes_on_from_cold_storage(board, owner, cold, monkeypatch):
    monkeypatch.setattr(pages, "_BATCH", 2)
    ids = [board.tasks.add(f"Task {n}").id for n in range(5)]
    for id in ids:
        board.tasks.cancel(id, reason="Not wanted")
    board.observe("a", "It stays")
    slow = board.tasks.list(status="cancelled")
    trim(owner, cold)
    assert [each.id for each in slow] == ids and not board.tasks.list(status="cancelled")
    live = board.tasks.add("Later")
    with pytest.raises(NotFound, match="may have been trimmed"):
        board.tasks.depend(live.id, on=[ids[0]])
