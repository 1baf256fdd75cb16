"""Every private name of Ray's that qsweep uses. They are why Ray's version is held to one minor release.

tests/cluster/test_ray_internals.py says which of them another version has changed. Ray is imported only in the
functions, since it takes a second to load.
"""

import logging
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from subprocess import Popen
from typing import Any

from qsweep.cluster.addresses import ANSWER_SECONDS
from qsweep.cluster.environment import RAY_SETTINGS

SYSTEM_CONFIG = {
    # The head gives up on a node after 20 s if connections are refused, and 50 s if they hang.
    "health_check_period_ms": 5000,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 5,
    # At Ray's niceness of 15, a trial gets a thirtieth of a core that it shares with any other program.
    "worker_niceness": 0,
    # Tune gives its actors an environment of their own, so a worker started in advance would never be used.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    # Nothing reads Ray's metrics, task events or state dumps.
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "task_events_report_interval_ms": 0,
    "debug_dump_period_milliseconds": 0,
    "event_stats": False,
}


def load_ray() -> None:
    """Import Ray with settings that keep it off the network, and have it read the current token."""
    os.environ.update(RAY_SETTINGS)
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray reads these variables on import, which the caller may have done already.
    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    AuthenticationTokenLoader.instance().reset_cache()


class RayNode:
    """Starts the processes of one node, with no autoscaler or log monitor, and a dashboard only to serve jobs.

    `parameters` are those of Ray's RayParams. A head's own processes start inside `head_context`.
    """

    def __init__(self, head_context: Callable[[], AbstractContextManager[None]], **parameters: Any) -> None:
        import ray._private.utils
        from ray._private.node import Node
        from ray._private.parameter import RayParams
        from ray._private.resource_isolation_config import ResourceIsolationConfig

        is_head, has_dashboard = parameters["gcs_address"] is None, parameters["include_dashboard"]

        class LeanNode(Node):
            def start_head_processes(self) -> None:
                with head_context():
                    super().start_head_processes()

            def start_api_server(self, **arguments: Any) -> None:
                if has_dashboard:
                    super().start_api_server(**arguments)

        if not has_dashboard:
            # Ray runs its small node agent only where it believes that the dashboard is not installed.
            ray._private.utils.get_dashboard_dependency_error = ImportError
        parameters |= {"include_log_monitor": False, "no_monitor": True, "dashboard_agent_listen_port": 0}
        parameters["_system_config"] = dict(SYSTEM_CONFIG) if is_head else None
        ray_params = RayParams(**parameters, resource_isolation_config=ResourceIsolationConfig())
        # With spawn_reaper, the kernel ends Ray's processes if this one is killed.
        self._node = LeanNode(ray_params, head=is_head, shutdown_at_exit=False, spawn_reaper=True)
        self.address: str = self._node.gcs_address
        self.jobs_address: str | None = self._node.webui_url
        self.raylet: Popen[bytes] = self._node.all_processes["raylet"][0].process
        # Without this file, a job is given the address of any Ray on the machine.
        ray._private.utils.write_ray_address(self.address, parameters["temp_dir"])

    def has_failed(self) -> bool:
        return bool({"raylet", "gcs_server"} & dict(self._node.dead_processes()).keys())


def init_driver(address: str, host: str, folder: str) -> None:
    """`ray.init`, through the node at `host` whose files are in `folder`."""
    import ray
    from ray.job_config import JobConfig

    class OwnPathsOnly(JobConfig):
        def _serialize(self) -> str:
            # Ray puts the current folder first on each worker's path, where a user's random.py would shadow Python's.
            ours = {Path(entry).resolve() for entry in sys.path}
            self._py_driver_sys_path: list[str] = [p for p in self._py_driver_sys_path if Path(p).resolve() in ours]
            return super()._serialize()

    ray.init(
        address,
        job_config=OwnPathsOnly(),
        log_to_driver=False,
        logging_level=logging.ERROR,
        _node_ip_address=host,
        _temp_dir=folder,
    )


class ControlClient:
    """Asks the head's control service, from a process that need not be a driver."""

    def __init__(self, address: str) -> None:
        from ray._raylet import GcsClient  # type: ignore[attr-defined]

        self._client = GcsClient(address=address)

    def live_nodes(self) -> list[Any]:
        """Ray's GcsNodeInfo for each."""
        nodes = self._client.get_all_node_info(timeout=ANSWER_SECONDS).values()
        return [node for node in nodes if node.state == node.ALIVE]

    def free_resources(self) -> dict[bytes, Any]:
        """By node id, and then by the resource's name."""
        usage = self._client.get_all_resource_usage(timeout=ANSWER_SECONDS).resource_usage_data.batch
        return {node.node_id: node.resources_available for node in usage}

    def jobs_address(self) -> str | None:
        served = self._client.internal_kv_get(b"webui:url", b"dashboard", timeout=ANSWER_SECONDS)
        return served.decode() if served else None


class KeyValueStore:
    """One namespace of the head's store, from a driver."""

    def __init__(self, namespace: str | None) -> None:
        from ray.experimental import internal_kv

        self._store, self._namespace = internal_kv, namespace

    def names(self) -> list[bytes]:
        return self._store._internal_kv_list(b"", namespace=self._namespace)

    def get(self, name: bytes) -> bytes | None:
        return self._store._internal_kv_get(name, namespace=self._namespace)

    def put(self, name: bytes, value: bytes) -> None:
        self._store._internal_kv_put(name, value, namespace=self._namespace)

    def delete(self, name: bytes) -> None:
        self._store._internal_kv_del(name, namespace=self._namespace)


def has_autoscaler() -> bool:
    """True too for the one of a plain `ray start`, which adds no nodes: Ray does not say which kind it runs."""
    return KeyValueStore(None).get(b"AutoscalerMetricsAddress") is not None


def forget_trial(controller: Any, trial: Any) -> None:
    """Take an ended trial out of Tune's controller."""
    controller.get_trials().remove(trial)
    controller._stopped_trials.discard(trial)
    controller._trials_to_cache.discard(trial)


def trial_actor(trial: Any) -> Any:
    """None if the Tune trial has no actor now."""
    return trial.temporary_state.ray_actor
