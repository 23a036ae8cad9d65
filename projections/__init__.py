"""Stock read models, written as a user would write one."""
