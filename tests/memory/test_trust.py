import pytest

from blackboard import Board, Denied, Invalid


def test_the_owner_alone_sets_trust_and_it_weighs_beliefs(board, location):
    with Board.open(location, agent="owner") as owner:
        board.observe("t", "Mine", about="q", value="mine", confidence=0.8)
        last = owner.observe("t", "Theirs", about="q", value="theirs", confidence=0.6)
        with pytest.raises(Denied):
            board.trust.set("tester", 1)
        with pytest.raises(Invalid):
            owner.trust.set("tester", 2)
        owner.trust.set("tester", 0, reason="Guesses")
        assert [each.confidence for each in board.beliefs("q")] == [0.6, 0]
        assert (board.trust.get("tester").trust, board.trust.get("tester").set_by) == (0, "owner")
        assert board.at(last.position).beliefs("q")[0].value == "mine"
        owner.trust.clear("tester")
        assert board.beliefs("q")[0].value == "mine"


def test_trust_is_learned_from_what_others_say_later(board, location):
    with Board.open(location, agent="judge") as judge:
        found = board.observe("t", "Found")
        board.observe("t", "I agree with myself", supports=[found])
        assert board.trust.get("tester").trust == board.trust.get("nobody").trust == 0.5
        for _ in range(3):
            agreed = judge.observe("t", "So it is", supports=[found])
        assert board.trust.get("tester").trust == 0.6
        board.observe("t", "One", about="q", value=1)
        other = judge.observe("t", "Two", about="q", value=2)
        board.observe("t", "One, I said", about="q", value=1)
        now = board.trust.get("tester")
        assert (now.confirmed, now.refuted, now.trust) == (1, 1, 0.5)
        assert board.trust.get("judge").trust == 0.5
        assert board.at(agreed.position).trust.get("tester").trust == 0.6
        judge.retract(other, reason="Misread")
        assert board.trust.get("tester").trust == 0.6


def test_one_judge_cannot_ruin_an_agent(board, location):
    with Board.open(location, agent="judge") as judge:
        for agent, value in ((board, 1), (judge, 2)):
            agent.observe_many(
                [{"topic": "t", "text": "x", "about": f"q{n}", "value": value} for n in range(30)]
            )
    assert board.trust.get("tester").trust == pytest.approx(2 / 9)
