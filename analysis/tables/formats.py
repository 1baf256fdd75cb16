"""A table of results, and its formats. Whatever a name holds, it stays text in each of them."""

import csv
import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from qsweep.analysis.values import is_number, show
from qsweep.sweeps.wording import printable

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
TIED = "≈"


class Bold(str):
    """A `figure` that stands out, in the formats that can show it."""


@dataclass(frozen=True)
class Column:
    name: str
    style: str = "plain"
    """`score`, `count`, `p`, `percent`, `mark`, `plain`; `setting`, where None reads N/A and not blank; or `figure`,
    which is numbers that are text already, such as `1.5 ± 0.2`."""
    title: str | None = None

    @property
    def heading(self) -> str:
        return self.name if self.title is None else self.title

    def text(self, value: Any) -> str:
        if value is None and self.style != "setting":
            return ""
        return printable(_STYLES.get(self.style, show)(value))

    @property
    def numeric(self) -> bool:
        return self.style in ("score", "count", "p", "percent", "figure")


@dataclass
class Table:
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    """What holds for the whole table."""
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """What holds for one environment."""
    for_print: bool = False
    """Whether LaTeX gets the rules of booktabs, and is shrunk to the line by graphicx, where the document has those."""

    def all_notes(self) -> list[str]:
        return [f"{env}: {remark}" for env, remarks in self.remarks.items() for remark in remarks] + self.notes

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.rows, columns=[column.name for column in self.columns])
        frame.attrs["notes"] = self.all_notes()
        return frame


def score_text(value: float) -> str:
    """Two decimals, as the paper prints them, unless they would hide the number or run very long."""
    return f"{value:.2f}" if value == 0 or 0.095 <= abs(value) < 1e9 else f"{value:.3g}"


_STYLES: dict[str, Callable[[Any], str]] = {
    "score": score_text,
    "count": "{:,}".format,
    "p": lambda p: "<0.001" if p < 0.001 else f"{p:.3f}",
    "percent": "{:z.0%}".format,
    "mark": lambda tied: TIED if tied else "",
}


def as_csv(table: Table) -> str:
    def cell(value: Any, column: Column) -> Any:
        if is_number(value):
            return value
        text = str(value) if isinstance(value, bool) else column.text(value)
        # A spreadsheet runs a cell that starts like a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(cell(column.name, Column("")) for column in table.columns)
    writer.writerows([cell(row[column.name], column) for column in table.columns] for row in table.rows)
    return out.getvalue().rstrip("\n")


def as_json(table: Table) -> str:
    rows = (json.dumps({column.name: row[column.name] for column in table.columns}) for row in table.rows)
    return "[" + ",".join(f"\n  {row}" for row in rows) + "\n]"


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        # An underscore between letters is never emphasis.
        text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def cell(value: Any, column: Column) -> str:
        text = value if column.style == "figure" else escape(column.text(value))
        return f"**{text}**" if isinstance(value, Bold) else text

    lines = [
        line([escape(column.heading) for column in table.columns]),
        line(["--:" if column.numeric else "---" for column in table.columns]),
        *(line([cell(row[column.name], column) for column in table.columns]) for row in table.rows),
    ]
    return "\n".join(lines)


_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        TIED: r"$\approx$",
    }
)


_FOR_PRINT = r"""\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}%
\noindent{\sbox0{%
TABULAR}%
\ifdim\wd0>\linewidth\ifdefined\resizebox\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0}\par\medskip"""


def as_latex(table: Table) -> str:
    def cell(value: Any, column: Column) -> str:
        if column.style == "figure" and value:
            text = value.replace("±", r"\pm").replace(" [", r"\ [").replace("\N{EN DASH}", r"\mbox{--}")
            return rf"{{\boldmath${text}$}}" if isinstance(value, Bold) else f"${text}$"
        text = column.text(value).translate(_LATEX)
        return f"$-${text[1:]}" if is_number(value) and text.startswith("-") else text

    top, middle, bottom = (r"\toprule", r"\midrule", r"\bottomrule") if table.for_print else [r"\hline"] * 3
    lines = [
        r"\begin{tabular}{" + "".join("r" if column.numeric else "l" for column in table.columns) + "}",
        top,
        " & ".join(cell(column.heading, Column("")) for column in table.columns) + r" \\",
    ]
    for above, row in zip([None, *table.rows], table.rows, strict=False):
        if above is None or above["env"] != row["env"]:
            lines.append(middle)
        lines.append(" & ".join(cell(row[column.name], column) for column in table.columns) + r" \\")
    tabular = "\n".join([*lines, bottom, r"\end{tabular}"])
    return _FOR_PRINT.replace("TABULAR", tabular) if table.for_print else tabular


FORMATS = {"csv": as_csv, "json": as_json, "markdown": as_markdown, "latex": as_latex}
