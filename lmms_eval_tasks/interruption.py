"""What Ctrl-C does."""

import signal
from contextlib import suppress


def stop_at_once_on_ctrl_c() -> None:
    """Python would wait for every request in flight. Finished work is on disk, in whole files."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        with suppress(ValueError):  # not the main thread
            signal.signal(signal.SIGINT, signal.SIG_DFL)
