"""`python -m lmms_eval_tasks` is the `halluc` command, for launchers that want a module."""

from lmms_eval_tasks.cli.main import main

main()
