"""A run on disk: `STAMP_answers_TASK.jsonl`, and beside it `STAMP_run_TASK.json` with how it was made."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from lmms_eval_tasks.errors import HallucError, bullet_list
from lmms_eval_tasks.files import write_json, write_jsonl
from lmms_eval_tasks.results.status import Scope

RUN_FORMAT = 1
_ANSWERS_NAME = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)_answers_(.+)\.jsonl")
_LMMS_EVAL_NAME = re.compile(r"\d{8}_\d{6}_(?:results\.json|samples_.+\.jsonl)")


@dataclass(frozen=True)
class Run:
    answers: Path
    info: dict[str, Any]  # empty for an answers file that was made elsewhere

    @property
    def scope(self) -> Scope:
        data = self.info.get("data", {})
        return Scope(data.get("questions_at_hand"), data.get("media_missing", 0))


def write_run(folder: Path, info: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> Path:
    stamp = datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%S.%fZ")
    answers = folder / f"{stamp}_answers_{info['task']}.jsonl"
    # The answers come last: without the record beside them they would lose their marks.
    write_json(folder / f"{stamp}_run_{info['task']}.json", {"format": RUN_FORMAT, **info})
    write_jsonl(answers, rows)
    return answers


def open_run(answers: Path) -> Run:
    match = _ANSWERS_NAME.fullmatch(answers.name)
    record = answers.with_name(f"{match[1]}_run_{match[2]}.json") if match else None
    if record is None or not record.is_file():
        return Run(answers, {})
    try:
        info = json.loads(record.read_bytes())
        if info["format"] > RUN_FORMAT:
            raise HallucError(f"{record} has format {info['format']}. Upgrade lmms-eval-halluc to read it.")
    except (ValueError, KeyError, TypeError) as error:
        raise HallucError(f"{record} is damaged: {error!r}") from error
    return Run(answers, info)


def find_runs(path: Path) -> list[Run]:
    """Of runs that repeat one command, as when a run is resumed, only the newest."""
    if not path.exists():
        raise HallucError(f"{path} does not exist.")
    if _LMMS_EVAL_NAME.fullmatch(path.name):
        raise HallucError(f"{path} is lmms-eval's own log. Give its folder, or the answers file in it.")
    if path.is_file():
        return [open_run(path)]
    files = sorted((f for f in path.rglob("*.jsonl") if _ANSWERS_NAME.fullmatch(f.name)), key=lambda f: f.name)
    runs = [open_run(file) for file in files]
    newest = {json.dumps(run.info or str(run.answers), sort_keys=True): run for run in runs}
    if not newest:
        raise HallucError(
            f"{path} holds no run of our tasks (a file named *_answers_TASK.jsonl). lmms-eval writes one under "
            "--output_path, unless --predict_only is given. To score another answers file, give its path."
        )
    return list(newest.values())


def find_run(path: Path) -> Run:
    runs = find_runs(path)
    if len(runs) > 1:
        raise HallucError(f"{path} holds {len(runs)} runs. Give one:\n{bullet_list([str(r.answers) for r in runs])}")
    return runs[0]
