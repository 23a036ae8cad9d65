import pytest

from blackboard import Board, Invalid
from blackboard.common.checkout import expand_home, working_in
from blackboard.features.recall.queries.embedders import OnnxEmbedder
from blackboard.interfaces.cli.inputs import read_json
from blackboard.log import locate

NOWHERE = "~no-such-user/x"


def test_a_path_in_an_unknown_users_home_is_invalid_wherever_it_is_given(tmp_path, monkeypatch):
    with Board.open(tmp_path / "board", create=True) as board:
        monkeypatch.setenv("BLACKBOARD_HOME", NOWHERE)
        for use in (
            locate.home,
            lambda: Board.open(NOWHERE),
            lambda: Board.open(tmp_path / "board", keys=NOWHERE),
            lambda: Board.verify_export(NOWHERE),
            lambda: board.export(NOWHERE),
            lambda: board.mirror(NOWHERE),
            lambda: OnnxEmbedder(NOWHERE),
            lambda: read_json(f"@{NOWHERE}", "data"),
        ):
            with pytest.raises(Invalid, match=f"{NOWHERE} names an unknown user"):
                use()

    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "~draft.md").touch()
    with working_in(tmp_path):
        assert [*map(str, map(expand_home, ["~/a", "~draft.md"]))] == [f"{tmp_path}/a", "~draft.md"]
