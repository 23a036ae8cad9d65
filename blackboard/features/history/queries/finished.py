"""What a trim may take from features that use only the seam for plug-ins."""

from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.trimming.plan import Plan


def superseded_values(plan: Plan) -> None:
    """A named value that has been replaced is in no slot."""
    plan.release_unfiled(KINDS["state"])
