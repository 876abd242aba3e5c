"""A data set's card."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from lmms_eval_tasks.results.tables import Table

CITATIONS = {
    "elv_halluc": "ELV-Halluc: Benchmarking Semantic Aggregation Hallucinations in Video Understanding. CVPR 2026. "
    "https://arxiv.org/abs/2508.21496",
    "omnihallu": "OmniHallu: Unified Hallucination Detection for Cross-Modal Comprehension and Generation "
    "in Multimodal "
    "Large Language Models. https://arxiv.org/abs/2609.11244",
    "mhalubench": "Unified Hallucination Detection for Multimodal Large Language Models. ACL 2024. "
    "https://arxiv.org/abs/2402.03190",
}


@dataclass(frozen=True)
class Provenance:
    protocol: str  # one of CITATIONS
    source: str
    labels: str
    licence: str = "unknown"
    notes: list[str] = field(default_factory=list)


def card_text(title: str, provenance: Provenance, statistics: Mapping[str, Mapping[str, Any]]) -> str:
    configs: dict[str, list[dict[str, str]]] = {}
    for part in statistics:
        config, split = (part, "train") if part.startswith("dpo") else ("default", part)
        configs.setdefault(config, []).append({"split": split, "path": f"data/{part}.parquet"})
    header = {
        "license": provenance.licence,
        "pretty_name": title,
        "tags": ["hallucination", "lmms-eval"],
        "configs": [{"config_name": name, "data_files": files} for name, files in configs.items()],
    }
    names = list(dict.fromkeys(name for figures in statistics.values() for name in figures))
    rows = [[name, *(str(figures.get(name, "")) for figures in statistics.values())] for name in names]
    facts = [["Source", provenance.source], ["Labels", provenance.labels], ["Licence", provenance.licence]]
    task = provenance.protocol
    sections = [
        f"---\n{yaml.safe_dump(header, sort_keys=False, allow_unicode=True)}---\n",
        "A data set in the format of lmms-eval-halluc. Tables are in `data/`, and name their media by "
        "relative path.\n\n"
        f"    {task.upper()}_DATA=<this folder or Hub id> lmms-eval --tasks {task} ...\n",
        Table("Provenance", ["", ""], [*facts, *(["Note", note] for note in provenance.notes)]).markdown(),
        Table("Statistics", ["", *statistics], rows).markdown(),
        f"### Citation\n\nThe protocol is that of: {CITATIONS[task]}\n",
    ]
    return "\n".join(sections)
