"""Tables as text that fits a terminal: one block for each environment."""

import shutil
import textwrap
from dataclasses import dataclass
from itertools import groupby

from qsweep.analysis.tables.formats import Column, Row, Table
from qsweep.sweeps.wording import printable

_INTERVALS = {"ci_low": "ci_high", "confirmed_low": "confirmed_high"}
_TITLES = {"rank": "#", "tied": "", "ci_low": "95% interval", "confirmed_low": "95% interval"}
_FOOTNOTES = "abcdefghijklmnopqrstuvwxyz"


def terminal_width(otherwise: int = 10_000) -> int:
    """By default, text that goes to a pipe or a file keeps every column."""
    return shutil.get_terminal_size((otherwise, 0)).columns


def as_text(table: Table, width: int) -> str:
    def wrapped(*notes: str) -> list[str]:
        wrapper = textwrap.TextWrapper(min(width, 120), subsequent_indent="  ", break_on_hyphens=False)
        return [line for note in notes for line in wrapper.wrap(printable(note))]

    rows = {env: list(own) for env, own in groupby(table.rows, key=lambda row: row["env"])}
    lines = [] if rows or table.remarks else ["No run has started yet."]
    dropped: list[str] = []
    for env in sorted(rows.keys() | table.remarks.keys()):
        if env in rows:
            section = _Section(table.columns, rows[env], width)
            lines += wrapped(env + (f"  ({', '.join(section.facts)})" if section.facts else ""))
            lines += section.lines() + wrapped(section.legend)
            dropped += section.dropped
        else:
            lines += wrapped(env)
        lines += [*wrapped(*table.remarks.get(env, [])), ""]
    lines += wrapped(*table.notes)
    if dropped:
        lines += wrapped(f"Not shown at this width: {', '.join(dict.fromkeys(dropped))}.")
    return "\n".join(lines).rstrip()


@dataclass(eq=False)
class _Block:
    column: Column
    title: list[str]
    cells: list[str]

    @property
    def width(self) -> int:
        return max(map(len, self.title + self.cells))


class _Section:
    """One environment's rows. While they are too wide, what matters least gives way."""

    def __init__(self, columns: list[Column], rows: list[Row], width: int) -> None:
        self._limit, self._gap = width, 2
        self._blocks = {
            column.name: block for column in columns if column.name != "env" and (block := _block(column, rows))
        }
        self.facts: list[str] = []
        self.dropped: list[str] = []
        self.legend = ""
        if all(row.get("seeds") == 1 for row in rows):
            self._drop("iqm", "max", "min", quietly=True)
        if "r2" in self._blocks:
            self._to_heading("n", "r2", "budget")
        steps = [
            lambda: self._drop("run", "trial", quietly=True),
            lambda: self._to_heading("seeds", "confirmed_seeds", "steps", "updates", "status"),
            lambda: self._drop("max", "min"),
            self._fold_titles,
            # By run, the deviation is half of the paper's result.
            lambda: self._drop(*["std"] * ("seeds" in rows[0]), "std_err"),
            lambda: self._drop("iqm"),
            self._status_to_footnotes,
            lambda: self._drop("updates", "steps"),
            lambda: self._drop(*["ci_low"] * ("confirmed" in self._blocks)),
            lambda: setattr(self, "_gap", 1),
        ]
        for step in steps:
            if self._width(list(self._blocks.values())) > width:
                step()

    def _width(self, blocks: list[_Block]) -> int:
        return sum(block.width for block in blocks) + self._gap * (len(blocks) - 1)

    def _drop(self, *names: str, quietly: bool = False) -> None:
        gone = [name for name in names if self._blocks.pop(name, None)]
        self.dropped += [] if quietly else [name.replace("ci_low", "the interval of mean") for name in gone]

    def _to_heading(self, *names: str) -> None:
        for name in names:
            if name in self._blocks and len(values := set(self._blocks[name].cells) - {""}) == 1:
                self.facts.append(f"{name.replace('_', ' ')}: {values.pop()}")
                del self._blocks[name]

    def _fold_titles(self) -> None:
        for block in self._blocks.values():
            head, _, tail = block.title[0].rpartition("_")
            if len(head) > 1 and len(block.title[0]) > max(map(len, block.cells)):
                block.title = [f"{head}_", tail]

    def _status_to_footnotes(self) -> None:
        block = self._blocks.get("status")
        statuses = [status for status in dict.fromkeys(block.cells if block else ()) if status != "finished"]
        if block and len(statuses) <= len(_FOOTNOTES):
            marks = dict(zip(statuses, _FOOTNOTES, strict=False))
            block.title, block.cells = [""], [marks.get(status, "") for status in block.cells]
            self.legend = "   ".join(f"{mark}: {status}" for status, mark in marks.items())

    def _pages(self) -> list[list[_Block]]:
        """Columns that still do not fit go on in a second table, with the first column again."""
        first, *others = self._blocks.values()
        if self._width([first, *others]) > self._limit:
            self._gap = 2
        settings = [block for block in others if block.column.style == "setting"]
        pages = [[first]]
        for block in others:
            together = block in settings[:1] and self._width([first, *settings]) <= self._limit
            if len(pages[-1]) > 1 and self._width(pages[-1] + (settings if together else [block])) > self._limit:
                pages.append([first])
            pages[-1].append(block)
        return pages

    def lines(self) -> list[str]:
        lines: list[str] = []
        for page in self._pages():
            height = max(len(block.title) for block in page)
            columns = []
            for block in page:
                size, pad = block.width, str.rjust if block.column.numeric else str.ljust
                rule = ("─" if block.title[0] else " ") * size
                texts = [""] * (height - len(block.title)) + [*block.title, rule, *block.cells]
                columns.append([pad(text, size) for text in texts])
            lines += [""] * bool(lines) + [(" " * self._gap).join(line).rstrip() for line in zip(*columns, strict=True)]
        return lines


def _block(column: Column, rows: list[Row]) -> _Block | None:
    name = column.name
    cells = [column.text(row[name]) for row in rows]
    if name in _INTERVALS.values() or not any(cells):
        return None
    if name in _INTERVALS:
        highs = [column.text(row[_INTERVALS[name]]) for row in rows]
        longest = max(map(len, highs))
        cells = [low and f"{low} to {high:>{longest}}" for low, high in zip(cells, highs, strict=True)]
    return _Block(column, [printable(_TITLES.get(name, column.heading))], cells)
