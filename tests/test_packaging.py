"""An editable install finds everything; a wheel holds only what pyproject.toml lists."""

import ast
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


def test_no_annotation_names_a_member_of_its_own_class():
    """From Python 3.14 they are evaluated late, when a verb called `list` hides the type."""
    clashes = []
    for file in (f for top in ("blackboard", "agents") for f in (ROOT / top).rglob("*.py")):
        for owner in ast.walk(ast.parse(file.read_bytes())):
            if not isinstance(owner, ast.ClassDef):
                continue
            methods = [each for each in owner.body if isinstance(each, ast.FunctionDef)]
            fields = [each for each in owner.body if isinstance(each, ast.AnnAssign)]
            members = {each.name for each in methods} | {f.target.id for f in fields if f.value}
            hints = [part for each in methods for part in (each.args, each.returns) if part]
            for hint in [*hints, *(each.annotation for each in fields)]:
                names = {each.id for each in ast.walk(hint) if isinstance(each, ast.Name)}
                clashes += [(file.name, owner.name, name) for name in names & members]
    assert clashes == []
