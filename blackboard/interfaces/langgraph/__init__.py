"""LangGraph on a board. `blackboard.langgraph` is the public name."""
