"""Deploys and rollbacks: which version gets the work, and how people find that out."""

import pytest

from blackboard import Team, doctor
from blackboard.features.agenda.queries.team_versions import unserved


def team_of(version, handler, **options):
    team = Team("t", version=version)
    team.agent(on="job", name="work", **options)(handler)
    return team


def notes(location):
    diagnosis = doctor(location)
    assert diagnosis.ok
    return [each.message for each in diagnosis.findings if each.check == "teams"]


@pytest.mark.parametrize(
    ("version", "named", "options"),
    [("1", 'of version "1"', {}), (None, "with no version", {"concurrency": 1})],
)
def test_work_left_by_an_old_worker_names_its_version(
    board, location, caplog, monkeypatch, version, named, options
):
    monkeypatch.setattr("blackboard.features.agenda.verbs.scheduler._REMINDER_SECONDS", 0.05)
    monkeypatch.setattr("blackboard.control.worker._LONGEST_SLEEP_SECONDS", 0.02)
    ran = []
    old = team_of(version, lambda wake: ran.append("old"), **options)

    def work(wake):
        ran.append("new")
        if len(ran) == 1:
            old.run(board, max_activations=0)

    new = team_of("2", work, **options)
    for n in range(2):
        board.publish("job", {"n": n})

    def has_reminded(board):
        return caplog.text.count("restart it") > 1

    assert new.run(board, goal=has_reminded, max_time=10).reason == "goal"
    said = f"waits for a worker {named}"
    assert ran == ["new"] and said in str(board.agenda.why("work"))
    assert [said in each for each in notes(location)] == [True]

    new.run(board, until_idle=True)
    assert ran == ["new", "new"] and not any(unserved(board._session.view()))
    assert "version" not in str(board.agenda.why("work"))


def test_a_team_that_never_had_a_version_hears_nothing_of_them(board):
    team_of(None, lambda wake: None).run(board, until_idle=True)
    board.publish("job", {})
    assert "version" not in str(board.agenda.why("work"))
    assert not any(unserved(board._session.view()))


def test_a_waiting_call_resumes_on_new_code_where_only_a_renamed_step_runs_again(board):
    ran = []

    def code(version, charge):
        def work(wake):
            for name in ("reserve", charge):
                wake.step(name, lambda name=name: ran.append((version, name)))
            wake.wait_for("go", on="go")

        return team_of(version, work)

    board.publish("job", {})
    code("1", "charge").run(board, until_idle=True)
    board.publish("go", {})
    assert code("2", "charge-card").run(board, until_idle=True).activations == 1
    assert ran == [("1", "reserve"), ("1", "charge"), ("2", "charge-card")]
