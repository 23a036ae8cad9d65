"""An editable install finds everything; a wheel holds only what setup.py finds."""

import ast
import zipfile
from pathlib import Path

from support.wheels import build

ROOT = Path(__file__).parents[1]
FOLDERS = {"blackboard": "", "agents": "blackboard_", "projections": "blackboard_"}


def test_the_wheel_holds_every_file_of_the_product_and_no_other(tmp_path):
    present = {
        f"{prefix}{path.relative_to(ROOT)}"
        for folder, prefix in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and path.name != "README.md"
    }
    wheel = build(ROOT, tmp_path, *FOLDERS, "pyproject.toml", "setup.py", "README.md", "LICENSE")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == present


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
