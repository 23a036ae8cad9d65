"""History: reading any record, and listing, watching and auditing events."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    verbs={
        "get": "verbs.events:EventVerbs.get",
        "head": "verbs.events:EventVerbs.head",
        "events": "verbs.events:EventVerbs.events",
        "watch": "verbs.events:EventVerbs.watch",
        "audit": "verbs.audit:AuditVerbs.audit",
        "set_aside": "verbs.audit:AuditVerbs.set_aside",
    },
    commands={"events": "cli:events", "watch": "cli:watch"},
    finished=["queries.finished:superseded_values"],
    tools=["mcp:READ"],
    exports=["model:SetAside", "verbs.watch:Watch"],
)
