"""`python -m blackboard` is the `blackboard` command."""

from blackboard.interfaces.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
