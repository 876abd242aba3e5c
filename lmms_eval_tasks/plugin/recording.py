"""Save a task's answers beside lmms-eval's own results."""

import re
from argparse import Namespace
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lmms_eval.loggers.evaluation_tracker import GeneralConfigTracker
from lmms_eval.utils import sanitize_model_name, simple_parse_args_string
from loguru import logger

from lmms_eval_tasks import __version__
from lmms_eval_tasks.runs.records import write_run

_SECRET_NAME = re.compile(r"key|secret|password|credential|auth|header|(?:^|_)token$", re.I)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/@]*@|\?.*")


def record_run(args: Namespace | None, info: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> None:
    if args is None or not getattr(args, "output_path", None):
        logger.warning("Without --output_path the replies are not kept for `halluc score`.")
        return
    arguments = simple_parse_args_string(args.model_args) if isinstance(args.model_args, str) else args.model_args
    command = {
        "wrapper": args.model,
        "force_simple": getattr(args, "force_simple", False),
        "arguments": without_secrets(arguments),
        "limit": args.limit,
        "offset": getattr(args, "offset", 0),
        "seed": getattr(args, "seed", None),
        "versions": {
            "lmms-eval-halluc": __version__,
            **{name: version(name) for name in ("lmms-eval", "transformers")},
        },
    }
    folder = Path(args.output_path, sanitize_model_name(GeneralConfigTracker._get_model_name(args.model_args)))
    logger.info("Saved the answers in {}", write_run(folder, {**info, **command}, rows))


def without_secrets(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _SECRET_IN_URL.sub("", value) if isinstance(value, str) and "://" in value else value
        for name, value in arguments.items()
        if not _SECRET_NAME.search(name)
    }
