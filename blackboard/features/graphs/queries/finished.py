"""What a trim may take: all that LangGraph has deleted or replaced."""

from blackboard.features.graphs.model import (
    GraphCheckpoint,
    GraphItem,
    GraphPruned,
    GraphThread,
    GraphValue,
    GraphWrites,
)
from blackboard.kernel.index.tables import COMMONEST_TYPE
from blackboard.kernel.index.trimming.plan import Plan

_PRUNINGS = f"""SELECT position FROM events INDEXED BY events_by_type
    WHERE type != '{COMMONEST_TYPE}' AND type = '{GraphPruned.TYPE}' AND position <= ?"""


def deleted(plan: Plan) -> None:
    for kind in (GraphThread, GraphCheckpoint, GraphValue, GraphWrites, GraphItem):
        plan.release_unfiled(kind)
    plan.forget_versions(GraphThread)
    plan.forget_versions(GraphItem)
    plan.loosen(position for (position,) in plan.view.query(_PRUNINGS, [plan.through]))
