"""An editable install finds everything; a wheel holds only what pyproject.toml lists."""

import tomllib
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_file_of_the_product_goes_into_the_wheel():
    setup = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    patterns, shipped, present = ["*.py", *setup["package-data"]["*"]], set(), set()
    for package in setup["packages"]:
        top, *rest = package.split(".")
        folder = ROOT.joinpath(setup["package-dir"][top], *rest)
        shipped |= {path for pattern in patterns for path in folder.glob(pattern)}
    for folder in setup["package-dir"].values():
        files = (path for path in (ROOT / folder).rglob("*") if path.is_file())
        present |= {path for path in files if not fnmatch(path.name, "*.pyc*")}
    assert present - shipped == set()
