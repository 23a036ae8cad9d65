"""After a write with a clock that was ahead, leases still lapse and the doctor says so."""

from datetime import UTC, datetime, timedelta

import pytest

from blackboard import Board, Conflict, Unavailable, doctor
from blackboard.log.clock import RunningClock

DAY = timedelta(days=1)


class Machine:
    def __init__(self, folder):
        self.folder, self.now = folder, datetime.now(UTC)

    def open(self, agent):
        return Board.open(self.folder, agent=agent, create=True, clock=lambda: self.now)

    def a_day_ahead(self, write):
        self.now += DAY
        with self.open("ann") as board:
            written = write(board)
        self.now -= DAY
        return written

    def claims(self, agent, task, *, after):
        """Each try is a new process's, as from a shell."""
        self.now += timedelta(seconds=after)
        with self.open(agent) as board:
            try:
                return bool(board.tasks.claim(task, lease=10))
            except Conflict:
                return False


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "b")


def test_a_lease_taken_after_the_jump_lasts_about_as_long_as_was_asked(machine):
    task = machine.a_day_ahead(lambda board: board.tasks.add("Deploy"))
    assert machine.claims("bob", task, after=0)
    assert not machine.claims("cy", task, after=9.9)
    assert machine.claims("cy", task, after=1)
    assert not machine.claims("bob", task, after=9.9)


def test_a_lease_taken_during_the_jump_lapses_though_nothing_is_written(machine):
    claim = machine.a_day_ahead(lambda board: board.tasks.claim(board.tasks.add("Go"), lease=10))
    assert not machine.claims("bob", claim.task, after=0)
    assert machine.claims("bob", claim.task, after=11)


def test_times_never_run_backwards_and_come_back_to_the_machines(machine):
    times = [machine.a_day_ahead(lambda board: board.observe("a", "b")).recorded_at]
    with machine.open("ann") as board:
        for _ in range(45):
            machine.now += DAY / 2
            times.append(board.observe("a", "b").recorded_at)
        assert board.verify().ok
    assert len(set(times)) > 40
    assert times[-1] == machine.now


def test_an_old_jump_does_not_make_a_small_step_back_into_a_leap(machine):
    machine.a_day_ahead(lambda board: board.observe("a", "b"))
    with machine.open("ann") as board:
        machine.now += DAY * 0.9
        board.tasks.add("Wait")
        machine.now += DAY * 2
        last = board.observe("a", "b").recorded_at
        machine.now -= timedelta(seconds=1)
        assert board.observe("a", "b").recorded_at == last


@pytest.mark.usefixtures("few_tables")
def test_the_doctor_names_the_jump_on_either_log(machine, location):
    machine.a_day_ahead(lambda board: board.observe("a", "b"))
    with Board.open(machine.folder) as board:
        board.copy(location)
    [finding] = [each for each in doctor(location).findings if each.level == "problem"]
    assert (finding.check, "ahead of" in finding.message) == ("clock", True)


def test_a_clock_that_is_corrected_from_far_behind_moves_the_board_hardly_at_all(machine):
    with machine.open("ann") as board:
        true_time = board.observe("a", "b").recorded_at
        machine.now = datetime(2000, 1, 1, tzinfo=UTC)
        board.observe("a", "b")
        machine.now = true_time - timedelta(seconds=30)
        assert board.observe("a", "b").recorded_at - true_time < timedelta(seconds=30)


def test_a_write_that_a_server_would_stamp_a_day_ahead_is_refused(nats_server, monkeypatch):
    with Board.open(f"{nats_server.url}/ahead", create=True) as board:
        board.observe("a", "b")
        log, head = board._session.replica.log, board.head()
        with monkeypatch.context() as patched, pytest.raises(Unavailable, match="hours ahead"):
            patched.setattr(log, "now", lambda now=log.now: now() + 86_400 * 10**6)
            board.observe("a", "b")
        assert board.head() == head
        monkeypatch.setattr("blackboard.log.clock.machine_time", lambda: 10**15)  # in 2001
        assert board.observe("a", "from a machine that is behind")


def test_one_thread_may_see_the_clock_catch_up_while_another_notes_its_lag(tmp_path, monkeypatch):
    machine = iter([5, 20])
    running = RunningClock(machine.__next__, tmp_path / "note")
    running.board_time = lambda: 10

    def meanwhile(size):
        assert running() == 20
        return bytes(size)

    with monkeypatch.context() as patch:
        patch.setattr("os.urandom", meanwhile)  # which names the note's draft
        assert running() == 10
