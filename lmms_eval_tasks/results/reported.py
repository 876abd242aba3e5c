"""Figures as the papers report them. None of them was measured by this project."""

import csv
from pathlib import Path

from lmms_eval_tasks.results.tables import Cell, Table

TABLES = Path(__file__).with_name("published")
GEMINI_CAVEAT = "Gemini-2.5-Flash drafted the benchmark's captions, so its score is not comparable with the others."
_SOURCES = {
    "elv_halluc_arxiv": (
        "elv_halluc",
        "ELV-Halluc, arXiv 2508.21496v2, Table 2",
        {"accuracy": "Accuracy", "sah_ratio": "SAH Ratio"},
    ),
    "elv_halluc_cvpr": (
        "elv_halluc",
        "ELV-Halluc, CVPR 2026 (nine rows, from a summary)",
        {"acc": "Accuracy", "sah_ratio": "SAH Ratio"},
    ),
    "omnihallu_main": ("omnihallu", "OmniHallu, arXiv 2609.11244, Table 3", {"MacF1": "Mac.F1", "Acc": "Accuracy"}),
    "unihd_mhalubench": ("mhalubench", "UNIHD on MHaluBench, arXiv 2402.03190", {"MacF1": "Mac.F1", "Acc": "Accuracy"}),
}


def reported_tables() -> dict[str, list[Table]]:
    tables: dict[str, list[Table]] = {}
    for name, (benchmark, source, figures) in _SOURCES.items():
        with (TABLES / f"{name}.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        labels = [column for column in ("model", "method", "task", "level") if column in rows[0]]
        cells: list[list[str | Cell]] = [
            [*(row[c] for c in labels), *(Cell(float(row[c])) for c in figures)] for row in rows
        ]
        note = "As reported by the authors; not rescored." + f" {GEMINI_CAVEAT}" * (benchmark == "elv_halluc")
        tables.setdefault(benchmark, []).append(
            Table(f"Reported: {source}", [*map(str.title, labels), *figures.values()], cells, note)
        )
    return tables
