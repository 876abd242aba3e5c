"""Make a failure inside lmms-eval visible.

lmms-eval catches every Exception and exits with 0, and hides those from data hooks behind a bare RetryError.
SystemExit passes through both.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from lmms_eval_tasks.errors import HallucError


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except HallucError as error:
        raise SystemExit(f"error: {error}") from error
    except Exception as error:
        traceback.print_exc()
        raise SystemExit(f"error: {type(error).__name__}: {error}") from error
