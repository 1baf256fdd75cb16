"""A run's exception, as its record tells it."""

import re
import sys
import traceback
from pathlib import Path

_MOST_CHARACTERS = 100_000


def one_line(error: BaseException) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    said = "".join(traceback.format_exception_only(error)).strip()[:2000]
    ours = Path(where.filename).is_relative_to(Path(__file__).parents[2]) and (where.line or "").startswith("raise")
    if isinstance(error, ValueError) and (ours or error.__cause__):  # it names the cause, or the user's line, itself
        return said.removeprefix("ValueError: ")
    return f"{said} ({Path(where.filename).name}, line {where.lineno}, in {where.name})"


def whole_traceback(error: BaseException) -> str:
    text, half = relative("".join(traceback.format_exception(error))), _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n...\n{text[-half:]}"


def relative(text: str) -> str:
    """A traceback whose files are named as they are imported, since a sweep's records hold no absolute path."""
    roots = [Path(entry) for entry in sorted(sys.path, key=len, reverse=True) if entry] + [Path(__file__).parents[3]]

    def shorten(match: re.Match[str]) -> str:
        path = Path(match[1])
        return f'File "{next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path.name)}"'

    return re.sub(r'File "(/[^"\n]+)"', shorten, text)
