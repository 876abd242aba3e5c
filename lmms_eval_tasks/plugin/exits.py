"""Make a failure inside lmms-eval visible.

lmms-eval catches every Exception and exits with 0, and hides those from data hooks behind a bare RetryError.
SystemExit passes through both.
"""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from lmms_eval_tasks.errors import HallucError


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except (HallucError, OSError) as error:
        raise SystemExit(f"error: {error}") from error
    except Exception as error:
        traceback.print_exc()
        raise SystemExit(f"error: {type(error).__name__}: {error}") from error


def lmms_eval_is_the_program() -> bool:
    """And not a library in someone's notebook."""
    main = getattr(sys.modules["__main__"], "__spec__", None)
    return "lmms_eval.__main__" in (*sys.modules, main and main.name)
