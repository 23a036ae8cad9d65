"""Runs: what an agent set out to do, and how it ended."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["run.ended", "run.renewed", "run.resumed", "run.started"],
    kinds=["run"],
    verbs={"runs": "verbs:RunVerbs"},
    readers={"run": "queries.trail:as_read"},
    erased_with=["queries.trail:titled_by"],
    sql_rows={"run": "queries.trail:as_row"},
    tools=["mcp:READ"],
    briefing={25: "briefing:last_turns", 130: "briefing:runs"},
    shared_topics={2: "run.>"},
    finished=["queries.finished:renewals_and_turns"],
    exports=["model:Run", "model:RunReport", "verbs:ActiveRun"],
    internal=["verbs:give_title"],
)
