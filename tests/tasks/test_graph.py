import re

from blackboard.interfaces.cli import main


def test_the_graph_shows_parents_dependencies_and_standing(board):
    tasks = board.tasks
    whole = tasks.add("Release")
    build = tasks.add("Build", parent=whole)
    ship = tasks.add("Ship", parent=whole, depends_on=[build])
    claim = tasks.claim(build)
    assert tasks.graph().splitlines() == [
        f'{whole.id[:8]} [blocked] "Release"',
        f'  {build.id[:8]} [claimed by tester] "Build"',
        f'  {ship.id[:8]} [blocked] "Ship"  after {build.id[:8]}',
    ]
    chart = tasks.graph(format="mermaid")
    assert f"t{build.id} --> t{ship.id}" in chart
    assert f"t{ship.id} -.-> t{whole.id}" in chart
    claim.done("Built")
    assert build.id not in tasks.graph(format="mermaid", unfinished=True)
    assert tasks.graph(max_tasks=1).endswith("2 more lie past the limit.")


def test_titles_stay_text(board):
    board.tasks.add('a"] --> b\nclick b "x" <b>`é`</b> %%{init}%% #35;')
    assert len(board.tasks.graph().splitlines()) == 1
    _, node = board.tasks.graph(format="mermaid").splitlines()
    assert re.fullmatch(r'  t\w+\["([\w ]|#\d+;)+<br>\w+ ready"\]', node)


def test_commands_say_what_was_claimed_or_why_nothing_was(board, location, capsys):
    def run(*words):
        assert main(["tasks", *words, "--board", location, "--agent", "shell"]) == 0
        return capsys.readouterr()

    task = board.tasks.add("Job")
    said = run("claim-next").out
    assert said.startswith(f'Claimed {task.id[:8]} "Job" until')
    assert board.get(task).token in said
    for command in ("ready", "claim-next"):
        assert '"Job" by shell' in run(command).err
    assert run("claim-next", "--json").out == "null\n"
    assert run("graph").out == f'{task.id[:8]} [claimed by shell] "Job"\n'
