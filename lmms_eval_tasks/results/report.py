"""One offline page about one or many runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from loguru import logger
from tqdm import tqdm

from lmms_eval_tasks.errors import HallucError, MediaError
from lmms_eval_tasks.files import write_text
from lmms_eval_tasks.media.previews import previews
from lmms_eval_tasks.results.breakdowns import Runs, claim_exhibits, triplet_exhibits
from lmms_eval_tasks.results.failures import Shown, failures_of
from lmms_eval_tasks.results.pages import render
from lmms_eval_tasks.results.plots import chart_uri, line_chart
from lmms_eval_tasks.results.scoring import Evaluated, evaluate_run
from lmms_eval_tasks.results.signature import UNKNOWN, as_line
from lmms_eval_tasks.results.tables import Table
from lmms_eval_tasks.runs.records import find_runs
from lmms_eval_tasks.runs.status import MARKS, caveats
from lmms_eval_tasks.sources.folders import path_inside
from lmms_eval_tasks.sources.index import SUFFIXES, MediaIndex
from lmms_eval_tasks.uncertainty import MIN_CLUSTERS

_EXPORTS = {".md": Table.markdown, ".csv": Table.csv, ".tex": Table.latex}


def write_report(paths: Sequence[Path], out: Path, media: Path | None, most_failures: int, thumbnails: bool) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".html", ".htm", *_EXPORTS):
        raise HallucError(f"--out must end in .html, {', '.join(_EXPORTS)}.")
    found = {run.answers.resolve(): run for path in paths for run in find_runs(path)}
    if out.resolve() in found:
        raise HallucError("--out would overwrite an input.")
    runs = _named([evaluate_run(run) for run in tqdm(found.values(), desc="Scoring", unit=" runs", delay=2)])
    by_data: dict[str, dict[str, Evaluated]] = defaultdict(dict)
    for name, run in runs.items():
        by_data[run.scores["fingerprint"]][name] = run
    sections = [
        _section(fingerprint, members, with_charts=suffix not in _EXPORTS) for fingerprint, members in by_data.items()
    ]
    if suffix in _EXPORTS:
        text = "\n".join(_EXPORTS[suffix](table) for section in sections for table in section["tables"])
        write_text(out, "\ufeff" * (suffix == ".csv") + text)
        return
    signatures = [(name, as_line(run.scores["signature"])) for name, run in runs.items()]
    browser = _browser(runs, media, most_failures, thumbnails)
    page = {"sections": sections, "signatures": signatures, "browser": browser, "min_clusters": MIN_CLUSTERS}
    write_text(out, render("report.html", title="Hallucination report", **page))


def _named(runs: list[Evaluated]) -> dict[str, Evaluated]:
    """By model, with whatever tells namesakes apart, and with the run's marks so that they go wherever it is quoted."""

    def model(run: Evaluated) -> str:
        name = run.scores["signature"]["model"]
        return run.run.answers.stem if name == UNKNOWN else name.split("/")[-1]

    named, used = {}, Counter[str]()
    for run in runs:
        signature, namesakes = run.scores["signature"], [other for other in runs if model(other) == model(run)]
        keys = [
            k
            for k in ("frames", "wrapper", "adapter", "pixels", "rope")
            if len({str(o.scores["signature"][k]) for o in namesakes}) > 1
        ]
        details = [f"{key} {str(signature[key]).split('@')[0]}" for key in keys]
        details += [control for control in ("blind", "clip", "selfcheck", "2shot") if control in signature["task"]]
        details += [mark for mark in MARKS if run.scores[mark]]
        name = model(run) + f" ({', '.join(details)})" * bool(details)
        used[name] += 1
        named[name if used[name] == 1 else f"{name} #{used[name]}"] = run
    return named


def _section(fingerprint: str, runs: Runs, with_charts: bool) -> dict[str, Any]:
    first = next(iter(runs.values()))
    exhibits = list((claim_exhibits if first.has_claims else triplet_exhibits)(runs))
    y_label = "Mac.F1" if first.has_claims else "SAH Ratio"
    charts = [exhibit for exhibit in exhibits if not isinstance(exhibit, Table)] if with_charts else []
    return {
        "title": f"{first.scores['task'] or first.scores['benchmark']}, data {fingerprint}",
        "caveats": [
            f"{name}: {note}"
            for name, run in runs.items()
            for note in caveats(run.scores | {"intervals_withheld": None})
        ],
        "tables": [exhibit for exhibit in exhibits if isinstance(exhibit, Table)],
        "charts": [
            (title, chart_uri(line_chart(series, x_label, y_label, log_x))) for title, series, x_label, log_x in charts
        ],
    }


def _browser(runs: Runs, media: Path | None, most: int, thumbnails: bool) -> dict[str, Any]:
    listed, wanted = [], defaultdict[tuple[Path, str], dict[Any, str]](dict)
    index, numbers = MediaIndex([media]) if media else None, count()
    for name, run in runs.items():
        total, failures = failures_of(run, most)
        files = _files(run, [shown for shown, _ in failures], media, index) if thumbnails else {}
        for shown, failure in failures:
            if file := files.get(shown.name):
                failure["medium"] = wanted[file, shown.modality].setdefault(shown.span, str(next(numbers)))
        listed.append({"name": name, "total": total, "failures": [failure for _, failure in failures]})
    uris: dict[str, str] = {}
    for (file, modality), spans in tqdm(wanted.items(), desc="Thumbnails", unit=" media", disable=len(wanted) < 2):
        try:
            uris |= dict(zip(spans.values(), previews(file, modality, list(spans)), strict=True))
        except MediaError as error:
            logger.warning(f"No thumbnail: {error}")
    return {"runs": listed, "media": uris}


def _files(run: Evaluated, shown: Iterable[Shown], folder: Path | None, index: MediaIndex | None) -> dict[str, Path]:
    if index and not run.has_claims:
        return index.resolve({one.name for one in shown})
    recorded = {name: medium["path"] for part in run.run.parts for name, medium in part.info.get("media", {}).items()}
    files = {}
    for one in shown:
        try:
            known = not folder and recorded.get(one.name)
            file = Path(known) if known else path_inside(folder or run.run.answers.parent, one.name)
        except ValueError:
            continue
        if file.suffix.lower() in SUFFIXES[one.modality] and file.is_file():
            files[one.name] = file
    return files
