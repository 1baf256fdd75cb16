"""A run's exception, as its record tells it."""

import re
import sys
import traceback
from pathlib import Path

_MOST_CHARACTERS = 100_000


def one_line(error: BaseException) -> str:
    where = traceback.extract_tb(error.__traceback__)[-1]
    said = "".join(traceback.format_exception_only(error)).strip()[:2000]
    if error.__cause__ and isinstance(error, ValueError):  # one of ours, which names the user's line itself
        return said.removeprefix("ValueError: ")
    return f"{said} ({Path(where.filename).name}, line {where.lineno}, in {where.name})"


def whole_traceback(error: BaseException) -> str:
    """Files are named as they are imported, since a sweep directory holds no absolute path."""
    roots = [Path(entry) for entry in sorted(sys.path, key=len, reverse=True) if entry] + [Path(__file__).parents[3]]

    def relative(match: re.Match[str]) -> str:
        path = Path(match[1])
        return f'File "{next((path.relative_to(root) for root in roots if path.is_relative_to(root)), path.name)}"'

    text = re.sub(r'File "(/[^"\n]+)"', relative, "".join(traceback.format_exception(error)))
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]}\n...\n{text[-half:]}"
