"""The environment variables that Ray's processes are given."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

# For every process that loads Ray.
RAY_SETTINGS = {
    # Ray would find its own address by a connect to a public resolver. Each node is given its address instead.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head reports once that reporting is off. With no scheme this is no URL, so nothing is sent, even to a proxy.
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",
    # Under `uv run`, Ray would upload the current folder and build an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}

# For a sweep's driver.
TUNE_SETTINGS = {
    # The sweep directory is the only record. Tune's own logs and snapshots cost time with every trial so far.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher holds trials back itself
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_ENABLE_V2_MIGRATION_WARNINGS": "0",
}

STOP_SECONDS = 60
"""How long a stopped job has to save its trials before Ray kills it. Ray's own default is 3 s."""
JOB_SETTINGS = {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}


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
