"""Graphs: how LangGraph's checkpoints and store are kept on a board."""

from blackboard.kernel.manifest import StockFeature

feature = StockFeature(
    __name__,
    events=[
        "graph.checkpointed",
        "graph.item_deleted",
        "graph.item_put",
        "graph.item_timed",
        "graph.opened",
        "graph.pruned",
        "graph.task_wrote",
        "graph.value_set",
    ],
    kinds=["graph_checkpoint", "graph_item", "graph_thread", "graph_value", "graph_writes"],
    finished=["queries.finished:deleted"],
    exports=["model:GraphCheckpoint", "model:GraphItem", "model:GraphThread"],
    internal=[
        "verbs.saves:commit",
        "verbs.served_batches:read",
        "verbs.served_batches:sweep",
        "verbs.served_batches:write",
        "verbs.threads:copy",
        "verbs.threads:delete_runs",
        "verbs.threads:find",
        "verbs.threads:list_some",
        "verbs.threads:prune",
    ],
    after_erasure=["queries.vector_file:drop_erased"],
)
