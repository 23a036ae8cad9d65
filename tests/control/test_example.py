"""`examples/triage.py`."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "triage.py"


def test_it_triages_each_report_and_pays_once(location):
    first, again = (
        subprocess.check_output([sys.executable, EXAMPLE, location], text=True).splitlines()
        for _ in "12"
    )
    assert (len(first), first[-1]) == (4, "This run spent 0.09.")
    assert again == [*first[:-1], "This run spent 0.00."]
