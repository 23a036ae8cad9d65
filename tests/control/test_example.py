"""`examples/triage.py`."""

import subprocess
import sys
from pathlib import Path

import pytest

from blackboard import Invalid, Team

EXAMPLE = Path(__file__).parents[2] / "examples" / "triage.py"


def test_it_triages_each_report_and_pays_once(location):
    first, again = (
        subprocess.check_output([sys.executable, EXAMPLE, location], text=True).splitlines()
        for _ in "12"
    )
    assert (len(first), first[-1]) == (4, "This run spent 0.09.")
    assert again == [*first[:-1], "This run spent 0.00."]


def test_it_runs_from_the_command_line_with_its_quota(board, location, run):
    board.publish("report.new", {"id": 1, "text": "A crash"})
    assert run(location, "run", f"{EXAMPLE}:team", "--until-idle").status == 0
    assert [each.data["severity"] for each in board.events("report.triaged")] == ["high"]


@pytest.mark.parametrize("limits", [{"rate": 5}, {"name": "other"}, {"budget": "much"}, 5])
def test_a_teams_quota_is_checked_at_once(limits):
    with pytest.raises(Invalid):
        Team("triage", quotas={"model": limits})
