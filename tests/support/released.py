"""The first release, from this clone's history, laid out as its wheel would install it."""

import subprocess

import pytest
from support.plug_ins import ROOT

COMMIT = "269c7e4"
BEFORE_TRIMMING = "aacd9f4"


def install(site, commit=COMMIT):
    """On a process's path, `site` hides this tree. The two have the same entry points."""
    command = ["git", "archive", commit, "blackboard", "agents", "projections"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(
            f"This shallow clone lacks the released commit {commit}: {archive.stderr.decode()}"
        )
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=site, check=True)
    for folder in ("agents", "projections"):
        (site / folder).rename(site / f"blackboard_{folder}")
    return site
