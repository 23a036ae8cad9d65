"""Briefings: `orient` tells an agent what it needs to carry on, and `news` what came since."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    verbs={
        "orient": "verbs.briefings:BriefingVerbs.orient",
        "news": "verbs.briefings:BriefingVerbs.news",
    },
    tools=["mcp:ORIENT", "mcp:TASKS"],
    briefing={
        0: "briefing:identity",
        31: "briefing:earlier_holders",
        40: "briefing:details",
        48: "briefing:superseded",
        120: "briefing:details",
    },
    internal=["verbs.predecessors:last_holder"],
    finished=["verbs.finished:untold_news"],
)
