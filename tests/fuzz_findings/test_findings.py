"""The fuzz targets take their seeds, and every input that has ever failed one."""

import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
FUZZ = runpy.run_path(HERE.parents[1] / "fuzz" / "targets.py")


@pytest.mark.parametrize("name", FUZZ["TARGETS"])
def test_a_target_survives_its_seeds_and_findings(name, tmp_path):
    target = FUZZ["TARGETS"][name]
    inputs = FUZZ["seeds"](target, tmp_path) + [f.read_bytes() for f in HERE.glob(f"{name}-*")]
    assert inputs
    for data in inputs:
        target(data, tmp_path)
