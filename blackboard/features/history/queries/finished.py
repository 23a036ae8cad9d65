"""What a trim may take from features that use only the seam for plug-ins."""

from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.tables import OPEN
from blackboard.kernel.index.trimming.plan import Plan


def superseded_values(plan: Plan) -> None:
    """A named value that has been replaced is in no slot."""
    sql = f"SELECT origin FROM versions WHERE kind = 'state' AND valid_to = {OPEN} AND slot IS NULL"
    plan.release(KINDS["state"], (origin for (origin,) in plan.view.query(sql)))
