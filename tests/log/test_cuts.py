"""Rolling and cutting, alike on both logs."""

import random
from contextlib import closing

import pytest

from blackboard.common.errors import Invalid
from blackboard.log import locate
from blackboard.log.contract import Cut, Head, Stale, Start

FRONT = [b"created", b"upgrade"]
pytestmark = pytest.mark.usefixtures("quick_fences")


@pytest.fixture
def opened(location):
    logs = []

    def opened():
        logs.append(locate.open_log(location, create=True))
        return logs[-1]

    yield opened
    for log in logs:
        log.close()


@pytest.fixture
def log(opened):
    return opened()


def trim(log, note="base"):
    through = log.roll()
    marker = log.append(b"marker")
    log.cut(through, note, FRONT)
    return marker


def test_a_roll_removes_nothing_and_the_log_goes_on(log, opened):
    assert (log.roll(), log.start()) == (0, Start())
    other = opened()
    written = [log.append(b"%d" % number, f"l{number}", 0) for number in range(15)]
    assert (log.roll(), log.roll()) == (15, 15)
    for each in (log, other, opened()):
        assert each.head() == Head(15, written[-1].time)
        assert (each.start(), each.instance) == (Start(), log.instance)
    written += [other.append(b"later", "l3", 4), log.append(b"last")]
    assert list(opened().read(0, 17)) == written
    assert list(other.read_lane("l3")) == [written[3], written[15]]


@pytest.mark.parametrize("first", ["head", "read", "early", "lane", "append", "guard", "start"])
def test_a_process_that_was_away_for_several_cuts_goes_on(log, opened, first):
    log.append(b"old", "lane", 0)
    away = opened()
    away.append(b"old")
    for number in range(3):
        marker = trim(log, f"base {number}")
    kept = log.append(b"kept", "lane", 0)
    if first == "head":
        assert away.head() == Head(6, kept.time)
    elif first == "read":
        assert list(away.read(4, 6)) == [marker, kept]
    elif first == "early":
        with pytest.raises(Cut):
            next(away.read(0, 2))
    elif first == "lane":
        assert list(away.read_lane("lane")) == [kept]
    elif first == "append":
        assert [away.append(b"new")] == list(log.read(6, 7))
    elif first == "guard":
        with pytest.raises(Stale):
            away.append(b"late", "lane", 1)
        assert away.append(b"new", "lane", 6).sequence == 7
    assert (away.start(), opened().instance) == (Start(4, "base 2"), away.instance)


def test_a_cut_in_the_middle_of_a_read_is_named(log, opened):
    for _ in range(12):
        log.append(b"x" * 450_000)
    reading = opened().read(0, 12)
    next(reading)
    trim(log)
    with pytest.raises(Cut):
        list(reading)


def test_lanes_begin_again_at_a_roll(log, opened):
    other = opened()
    old = [log.append(b"old", lane, 0).sequence for lane in "abc"]
    log.roll()
    other.append(b"new", "a", old[0])
    other.append(b"new", "b", 0)
    log.append(b"new", "c", old[0])
    for expected in (0, old[0]):
        with pytest.raises(Stale):
            log.append(b"late", "a", expected)


def test_a_cut_needs_a_roll_a_later_entry_and_a_front(log):
    log.append(b"one")
    log.append(b"two")
    with pytest.raises(Invalid):
        log.cut(1, "base", FRONT)
    with pytest.raises(Invalid):
        log.cut(log.roll(), "base", FRONT)
    log.append(b"three")
    with pytest.raises(Invalid):
        log.cut(2, "base", [])
    assert (log.start(), len(list(log.read(0, 3)))) == (Start(), 3)


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_writes_rolls_and_cuts_matches_a_list(opened, seed):
    chance, logs = random.Random(seed), [opened(), opened()]
    entries, rolls, start = [], [0], Start()
    for step in range(90):
        log, dice = chance.choice(logs), chance.random()
        if dice < 0.55:
            lane = chance.choice("ab")
            expected = max((each.sequence for each in entries if each.lane == lane), default=0)
            entries.append(log.append(b"%d" % step, lane, expected))
        elif dice < 0.7:
            rolls.append(log.roll())
            assert rolls[-1] == len(entries)
        elif dice < 0.8 and (through := chance.choice(rolls[-3:])) < len(entries):
            log.cut(through, str(step), FRONT)
            start = Start(through, str(step)) if through > start.sequence else start
        else:
            kept = entries[start.sequence :]
            assert list(log.read(start.sequence, len(entries))) == kept
            assert list(log.read_lane("a")) == [each for each in kept if each.lane == "a"]
            assert (log.start(), log.head()) == (start, entries[-1][:2] if entries else (0, 0))
    with closing(opened()) as log, pytest.raises(Cut):
        next(log.read(start.sequence - 1, start.sequence))
