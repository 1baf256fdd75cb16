"""The versions of Python and of the libraries in this process."""

from functools import cache
from importlib.metadata import version
from platform import python_version

_LIBRARIES = ("qsweep", "torch", "numpy", "numba", "gymnasium", "ray", "optuna")


@cache
def versions() -> dict[str, str]:
    return {"python": python_version()} | {name: version(name) for name in _LIBRARIES}
