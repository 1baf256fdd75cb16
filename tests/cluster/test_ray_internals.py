"""The contract with Ray: each private name that cluster/ray_internals.py uses is a test of its own."""

import inspect
import mmap
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import ray

from qsweep.cluster.environment import JOB_SETTINGS, RAY_SETTINGS
from qsweep.cluster.ray_internals import SYSTEM_CONFIG

ROOT, RAY = Path(__file__).parents[2], Path(ray.__file__).parent

# With the parameters that we pass by name.
NAMES = {
    "ray:init": "job_config log_to_driver logging_level",
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER": "",
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV": "",
    "ray._private.utils:get_dashboard_dependency_error": "",
    "ray._private.utils:write_ray_address": "",
    "ray._private.node:Node": "head shutdown_at_exit spawn_reaper",
    "ray._private.node:Node.start_head_processes": "",
    "ray._private.node:Node.start_api_server": "",
    "ray._private.node:Node.dead_processes": "",
    "ray._private.node:Node.gcs_address": "",
    "ray._private.node:Node.webui_url": "",
    "ray._private.parameter:RayParams": """
        gcs_address gcs_server_port node_ip_address node_name num_cpus num_gpus memory object_store_memory temp_dir
        session_name raylet_socket_name plasma_store_socket_name include_dashboard dashboard_host dashboard_port
        dashboard_agent_listen_port include_log_monitor no_monitor resource_isolation_config _system_config""",
    "ray._private.resource_isolation_config:ResourceIsolationConfig": "",
    "ray._raylet:AuthenticationTokenLoader.instance": "",
    "ray._raylet:AuthenticationTokenLoader.reset_cache": "",
    "ray._raylet:GcsClient": "",
    "ray._raylet:InnerGcsClient.get_all_node_info": "",
    "ray._raylet:InnerGcsClient.get_all_resource_usage": "",
    "ray._raylet:InnerGcsClient.internal_kv_get": "",
    "ray.job_config:JobConfig._serialize": "",
    "ray.tune.execution.tune_controller:TuneController.get_trials": "",
    **{f"ray.experimental.internal_kv:_internal_kv_{verb}": "namespace" for verb in ("list", "get", "put", "del")},
}
# What only a running Ray has, such as an instance's attributes, by the file that must still mention it.
MENTIONS = {
    "_private/node.py": ["self.all_processes", "webui:url"],
    "_private/services.py": ["ray._private.utils.get_dashboard_dependency_error()"],
    "_private/worker.py": ['"_node_ip_address"', '"_temp_dir"'],
    "_private/ray_constants.py": ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"],
    "_common/usage/usage_lib.py": [name for name in RAY_SETTINGS if "USAGE" in name],
    "dashboard/modules/usage_stats/usage_stats_head.py": ["~/ray_bootstrap_config.yaml"],
    "dashboard/modules/job/job_supervisor.py": list(JOB_SETTINGS),
    "autoscaler/_private/monitor.py": ["AutoscalerMetricsAddress"],
    "autoscaler/v2/monitor.py": ["AutoscalerMetricsAddress"],
    "job_config.py": ["self._py_driver_sys_path"],
    "tune/execution/tune_controller.py": ["self._stopped_trials", "self._trials_to_cache"],
    "tune/experiment/trial.py": ["self.temporary_state", "self.ray_actor"],
    "core/src/ray/raylet/raylet": list(SYSTEM_CONFIG),
}


@pytest.mark.parametrize("name", NAMES)
def test_ray_has_the_name(name):
    found = resolve_name(name)
    if wanted := set(NAMES[name].split()):
        assert wanted - set(inspect.signature(found).parameters) == set()


@pytest.mark.parametrize(("file", "text"), [(file, text) for file, texts in MENTIONS.items() for text in texts])
def test_ray_mentions(file, text):
    with (RAY / file).open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        assert content.find(text.encode()) >= 0


def test_no_other_module_uses_a_private_part_of_ray():
    private = re.compile(r"\bray(\.\w+)*(\._[a-z]| import _)|\bray\.experimental|controller\._|\.temporary_state")
    paths = [path for folder in ("qsweep", "analysis", "sweeps", "cluster") for path in (ROOT / folder).rglob("*.py")]
    assert {path.name for path in paths if private.search(path.read_text())} == {"ray_internals.py"}
