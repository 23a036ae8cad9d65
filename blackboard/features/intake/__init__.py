"""Intake: `memory import`, which takes in other tools' rule files and memory files."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    commands={"memory import": "cli.commands:import_"},
    internal=["verbs.loading:check_sent", "verbs.loading:rule_sizes", "verbs.loading:store_sent"],
)
