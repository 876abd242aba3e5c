"""A table of scores with intervals, and its forms in Markdown, CSV and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lmms_eval_tasks.sources.sheets import sheet_text


class Cell(NamedTuple):
    value: float | None
    interval: Sequence[float] | None = None

    @property
    def number(self) -> str:
        return "n/a" if self.value is None else f"{self.value:.1f}"

    @property
    def span(self) -> str:
        return f"[{self.interval[0]:.1f}, {self.interval[1]:.1f}]" if self.interval else ""

    def __str__(self) -> str:
        return f"{self.number} {self.span}".strip()


def cells_of(scores: Mapping[str, Any], names: Sequence[str]) -> list[Cell]:
    return [Cell(scores.get(name), scores.get("intervals", {}).get(name)) for name in names]


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    note: str = ""

    def markdown(self) -> str:
        def escaped(cell: str | Cell) -> str:
            return (
                str(cell)
                if isinstance(cell, Cell)
                else re.sub(r"([\\`*_\[\]<>|#&!~$])", r"\\\1", " ".join(cell.split()))
            )

        lines = [map(escaped, self.columns), ["---"] * len(self.columns), *(map(escaped, row) for row in self.rows)]
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"### {escaped(self.title)}\n\n{body}" + f"\n{escaped(self.note)}\n" * bool(self.note)

    def csv(self) -> str:
        """Each score takes three columns: its value and its interval's ends."""
        scored = [any(isinstance(row[at], Cell) for row in self.rows) for at in range(len(self.columns))]
        header = [
            n + end
            for n, wide in zip(self.columns, scored, strict=True)
            for end in ("", " low", " high")[: 3 if wide else 1]
        ]
        rows = [
            [
                part
                for cell in row
                for part in ([cell.value, *(cell.interval or (None, None))] if isinstance(cell, Cell) else [cell])
            ]
            for row in self.rows
        ]
        return sheet_text([[self.title], header, *rows])

    def latex(self) -> str:
        def escaped(cell: str | Cell) -> str:
            named = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
            text = " ".join(str(cell).split())
            text = re.sub(
                r"[\\~^<>|&%$#_{}]", lambda m: rf"\text{named[m[0]]}{{}}" if m[0] in named else f"\\{m[0]}", text
            )
            return (
                f"{{{text}}}" if text.startswith(("[", "*")) else text
            )  # or it would be an argument of the line break

        header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (self.columns, *self.rows))
        tabular = [
            rf"\begin{{tabular}}{{l{'r' * (len(self.columns) - 1)}}}",
            header,
            r"\hline",
            *rows,
            r"\end{tabular}",
        ]
        caption = escaped(f"{self.title}. {self.note}")
        return "\n".join([r"\begin{table}", rf"\caption{{{caption}}}", *tabular, r"\end{table}", ""])
