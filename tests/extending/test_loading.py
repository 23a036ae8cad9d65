"""Features load on first use. Each test starts a new interpreter, which has imported nothing."""

import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import pytest

from blackboard import Board
from blackboard.kernel import installed
from blackboard.kernel.catalog import KINDS, TYPES
from blackboard.kernel.model.records import DEFINED_KINDS
from blackboard.kernel.model.rules import DEFINED_TYPES

ROOT = Path(__file__).parents[2]
COUNT = "print(sum(name.partition('.')[0] == 'blackboard' for name in sys.modules))"


def cold(code, *arguments):
    command = [sys.executable, "-c", f"import sys\n{code}", *map(str, arguments)]
    return subprocess.check_output(command, text=True).splitlines()


def test_a_process_that_writes_one_observation_imports_few_modules(location):
    code = "from blackboard import Board\nwith Board.open(sys.argv[1], create=True) as board:\n"
    assert int(*cold(f"{code}    board.observe('a', 'b')\n{COUNT}", location)) <= 90


def test_so_does_the_command(tmp_path):
    Board.open(tmp_path, create=True).close()
    code = f"from blackboard.interfaces.cli import main\nmain()\n{COUNT}"
    assert int(cold(code, "observe", "a", "b", "--board", tmp_path)[-1]) <= 90


def test_a_command_postpones_slow_imports_which_still_work(location):
    with Board.open(location, create=True) as board:
        board.observe("a", "b")
    code = """from blackboard.interfaces.cli import main
main()
print(sorted({"msgspec.inspect", "nats.js", "importlib.metadata"} & {*sys.modules}))
import msgspec, nats
print(msgspec.json.schema(int), nats.js.api.Header.STATUS.value)
from nats.js.errors import NotFoundError
from importlib.metadata import version
print(nats.js.errors.NotFoundError is NotFoundError)
print(nats.aio.client.__version__ == version("nats-py"))
"""
    said = cold(code, "status", "--board", location)[-4:]
    assert said == ["[]", "{'type': 'integer'} Status", "True", "True"]


@pytest.mark.parametrize(("command", "is_tuned"), [("status", True), ("run", False), ("x", False)])
def test_only_a_short_stock_command_postpones_imports(command, is_tuned):
    code = "from blackboard.interfaces.cli import main\nmain()\n"
    code += "print('blackboard.interfaces.quick_start' in sys.modules)"
    assert cold(code, command, "--help")[-1] == str(is_tuned)


def test_a_plug_in_is_found_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "packed.zip", "w") as archive:
        archive.writestr("z-1.dist-info/METADATA", "Name: z\nVersion: 1\n")
        archive.writestr("z-1.dist-info/entry_points.txt", "[blackboard.features]\nz = z:feature\n")
        archive.writestr("z.py", "from blackboard.extend import Feature\nfeature = Feature('z')")
    code = "sys.path.append(sys.argv[1])\nfrom blackboard.kernel import installed\n"
    assert cold(f"{code}print(installed.plug_ins().features[0].package)", packed) == ["z"]


def test_the_list_of_commands_loads_no_feature_and_says_what_they_would():
    code = "from blackboard.interfaces.cli import main, menu\n{}\nmain(['--help'])\n"
    code += "print('pydantic' in sys.modules)"
    *stored, loaded = cold(code.format(""))
    assert loaded == "False"
    assert cold(code.format("del menu.Menu.format_commands")) == [*stored, "True"]


def test_a_process_that_has_loaded_nothing_reads_every_kind_of_event(tmp_path):
    golden = ROOT / "tests/promises/boards/released-activation/export.jsonl"
    code = """from blackboard import Board
board = Board.from_export(*sys.argv[1:])
print(board.status().unreadable, len({type(board.get(e.id)) for e in board.events(types=">")}) > 20)
"""
    assert cold(code, golden, tmp_path) == ["[] True"]


def test_a_subclass_can_wrap_a_verb_that_nothing_has_used(tmp_path):
    code = """from blackboard import Board
class Loud(Board):
    def decide(self, topic, choice):
        return super().decide(topic, choice.upper())
print(Loud.open(sys.argv[1], create=True).decide("a", "yes").choice)
"""
    assert cold(code, tmp_path) == ["YES"]


def test_verbs_can_be_listed_and_mocked(board):
    assert {"observe", "tasks", "close"} <= {*dir(Board)} & {*dir(board)}
    with mock.patch.object(Board, "publish", return_value="mocked"):
        assert board.publish("a") == "mocked"
    assert board.publish("a", {}).topic == "a"
    assert hasattr(mock.create_autospec(Board), "recall")
    with pytest.raises(AttributeError, match="obsreve"):
        board.obsreve  # noqa: B018


def test_each_manifest_names_all_that_its_model_defines():
    for feature in installed.stock():
        if feature.events:
            installed.load_model(feature)
    for defined, declared in ((DEFINED_TYPES, TYPES), (DEFINED_KINDS, KINDS)):
        ours = [name for name, module in defined if module.startswith("blackboard.")]
        assert sorted(ours) == sorted(declared)
        assert all(declared.values())


def test_the_stub_for_type_checkers_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "stub.py"))
    assert script["FILE"].read_text("utf-8") == script["stub"](), "Run `make docs`."


def test_a_board_suits_protocols_and_other_metaclasses_before_any_verb_is_used(tmp_path):
    code = """import inspect, typing
from blackboard import Board
@typing.runtime_checkable
class Observes(typing.Protocol):
    def observe(self, topic, text): ...
class Mine(Board, Observes): ...
board = Board.open(sys.argv[1], create=True)
print(bool(inspect.getattr_static(board, "recall")), isinstance(board, Observes))
print(typing.get_type_hints(Board.verify_export)["return"].__name__)
"""
    assert cold(code, tmp_path) == ["True True", "Verification"]


def test_no_event_is_folded_with_a_model_that_another_thread_is_still_importing(tmp_path):
    with Board.open(tmp_path, create=True) as board:
        board.state.put("n", 1)
    shutil.rmtree(tmp_path / "derived")
    code = """import threading, time, blackboard
from blackboard import Board
half_way = threading.Event()
def pause(frame, event, made):
    if event == "return" and getattr(made, "__dict__", {}).get("TYPE") == "state.put":
        sys.setprofile(None), half_way.set(), time.sleep(0.5)
threading.Thread(target=lambda: (sys.setprofile(pause), blackboard.StateValue)).start()
assert half_way.wait(20)
print(Board.open(sys.argv[1]).status().unreadable)
"""
    assert cold(code, tmp_path) == ["[]"]
