"""Which board a location, or the lack of one, means."""

import shutil
import subprocess
from pathlib import Path

import pytest

from blackboard.common.errors import Invalid
from blackboard.log import address, locate


@pytest.fixture
def found_from(monkeypatch):
    def find(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with monkeypatch.context() as patch:
            patch.chdir(folder)
            patch.setenv("PATH", "")
            return Path(locate.resolve(None))

    return find


@pytest.fixture
def checkout(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git(tmp_path, "init", "main")
    git(tmp_path / "main", "commit", "--allow-empty", "--no-gpg-sign", "-m", "Start")
    return tmp_path / "main"


def git(folder, *arguments):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, *arguments], cwd=folder, check=True, capture_output=True)


def test_worktrees_and_subfolders_share_the_main_checkouts_board(checkout, tmp_path, found_from):
    (tmp_path / ".blackboard").mkdir()
    git(checkout, "worktree", "add", "../linked")
    for start in ("main", "main/src/deep", "main/.git/refs", "linked", "linked/src"):
        assert found_from(tmp_path / start) == checkout / ".blackboard"


def test_a_bare_repositorys_worktrees_share_a_board(checkout, tmp_path, found_from):
    git(tmp_path, "clone", "--bare", "main", "bare.git")
    for name in ("one", "two"):
        git(tmp_path / "bare.git", "worktree", "add", f"../{name}")
    for start in ("one", "two/src", "bare.git"):
        assert found_from(tmp_path / start) == tmp_path / "bare.git" / ".blackboard"


def test_a_worktree_that_lost_its_repository_says_so(checkout, tmp_path, found_from):
    git(checkout, "worktree", "add", "../linked")
    checkout.rename(tmp_path / "moved")
    with pytest.raises(Invalid, match="worktree repair"):
        found_from(tmp_path / "linked")


def test_the_nearest_board_wins(checkout, found_from):
    (checkout / "part/.blackboard").mkdir(parents=True)
    assert found_from(checkout / "part/src") == checkout / "part/.blackboard"


def test_outside_git_each_folder_has_its_own_board(tmp_path, found_from):
    for start in (tmp_path / "a/api", tmp_path / "b/api"):
        assert found_from(start) == start / ".blackboard"
        assert list(start.iterdir()) == []


def test_an_explicit_location_beats_the_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BLACKBOARD", "nats://127.0.0.1/ops")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert locate.resolve(None) == "nats://127.0.0.1/ops"
    assert locate.resolve(Path("x/../board")) == str(tmp_path / "board")
    assert locate.resolve("~/board") == str(tmp_path / "home/board")


def test_home_is_chosen_or_the_platforms(tmp_path, monkeypatch):
    monkeypatch.setenv("BLACKBOARD_HOME", str(tmp_path))
    assert locate.home() == tmp_path
    monkeypatch.delenv("BLACKBOARD_HOME")
    assert locate.home().name == "blackboard"


@pytest.mark.parametrize(
    ("url", "shown", "login"),
    [
        ("nats://h/ops/", "nats://h/ops", {}),
        ("nats://t0k@a:1,[::1]:2/ops", "nats://a:1,[::1]:2/ops", {"token": "t0k"}),
        ("tls://u:p%40@h/ops?tlsca=/a@b/ca", "tls://h/ops", {"user": "u", "password": "p@"}),
        ("nats://u:p/a@s#s@h/ops", "nats://h/ops", {"user": "u", "password": "p/a@s#s"}),
    ],
)
def test_a_url_is_shown_without_its_secrets(url, shown, login):
    assert locate.resolve(url) == url
    assert locate.is_url(url)
    assert (locate.shown(url), address.parse(url).login) == (shown, login)


@pytest.mark.parametrize(
    "location",
    [
        "",
        " ",
        "a\0b",
        7,
        Path("nats://u:secret@h/ops"),
        "http://u:secret@h/ops",
        "nats://u:secret@h:4222",
        "nats://u:secret@h/a.b",
        "nats://u:secret@h/*",
        "nats://u:secret@h/a/b",
        "nats://u:secret@h:99999/ops",
        "nats://u:secret@/ops",
        "nats://h/ops?password=secret",
    ],
)
def test_a_bad_location_is_refused_without_showing_secrets(location):
    with pytest.raises(Invalid) as raised:
        locate.resolve(location)
    assert "secret" not in str(raised.value)
