"""What a trim may take from `state`, which uses only the plug-in API and so cannot say itself."""

from blackboard.kernel.catalog import KINDS
from blackboard.kernel.index.trimming.plan import Plan


def superseded_values(plan: Plan) -> None:
    """A named value that has been replaced is in no slot."""
    plan.release_unfiled(KINDS["state"])
