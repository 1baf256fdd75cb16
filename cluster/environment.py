"""The environment variables that Ray's processes are given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from qsweep.cluster.addresses import LOOPBACK

# For every process that loads Ray.
RAY_SETTINGS = {
    # Ray would find its own address by a connect to a public resolver. Each node is given its address instead.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head reports once that reporting is off.
    "RAY_USAGE_STATS_REPORT_URL": f"http://{LOOPBACK}:9/",
    # Under `uv run`, Ray would upload the current folder and build an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}


@contextmanager
def environment(**variables: str | None) -> Iterator[None]:
    """Set environment variables for the block. None unsets one."""

    def assign(values: dict[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    assign(variables)
    try:
        yield
    finally:
        assign(before)
