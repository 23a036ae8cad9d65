"""Observations, and events that users publish."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=["event.published", "observation.recorded"],
    kinds=["observation"],
    verbs={
        "observe": "verbs:ObservationVerbs.observe",
        "observe_many": "verbs:ObservationVerbs.observe_many",
        "publish": "verbs:ObservationVerbs.publish",
    },
    internal=["loads:stored_chunks"],
    commands={"observe": "cli:observe"},
    routes={"observe-many": "observe_many"},
    tools=["mcp:OBSERVE"],
    exports=["model:Observation"],
)
