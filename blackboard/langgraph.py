"""LangGraph's checkpointer and store, kept on a board. Needs the `langgraph` extra."""

try:
    from .interfaces.langgraph.saver import BlackboardSaver
    from .interfaces.langgraph.store import BlackboardStore
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("langgraph", "langchain_core"):
        raise
    from .common.extras import install_hint

    raise ModuleNotFoundError(
        f"blackboard.langgraph needs LangGraph. {install_hint('langgraph')}",
        name=error.name,
    ) from error

__all__ = ["BlackboardSaver", "BlackboardStore"]
