"""Kubernetes objects that run one sweep as a KubeRay RayJob."""

import re
from importlib.metadata import version
from pathlib import PurePosixPath
from shlex import quote
from typing import Any

import yaml

from qsweep.cluster.environment import JOB_SETTINGS, RAY_SETTINGS
from qsweep.cluster.node.supervisor import OBJECT_STORE_BYTES
from qsweep.cluster.submit.bundle import OVERHEAD_BYTES, Bundle

# The image's user has this home, where a file keeps Ray from probing cloud metadata addresses.
HOME = "/home/qsweep"
USER = 1000
HEAD_MEMORY = 4 * 2**30
RETRIES = 3

# A server that treats root as nobody refuses the chown. The driver then makes the folder itself, or says why it cannot.
_PREPARE = """\
out={out}
if [ ! -e "$out" ] && mkdir "$out"; then
    chown {user}:{user} "$out" || rmdir "$out"
fi
"""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def _resources(cpus: int, gpus: int, memory: int) -> dict[str, dict[str, str]]:
    size = {"cpu": str(cpus), "memory": f"{memory // 2**20}Mi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return {"requests": size, "limits": size}


def ray_job(
    bundle: Bundle,
    *,
    image: str,
    workers: int,
    cpus: int,
    gpus: int,
    memory: int | None,
    claim: str | None,
    secret: str | None,
) -> str:
    """YAML for `kubectl apply`. `cpus`, `gpus` and `memory` (bytes) are for each worker."""
    for option, name in (("--claim", claim), ("--secret", secret)):
        if name is not None and not re.fullmatch("[a-z0-9]([a-z0-9.-]*[a-z0-9])?", name):
            raise ValueError(f"{option} {name!r} is not a Kubernetes name")
    if not re.fullmatch(r"\w[\w./:@-]*", image):
        raise ValueError(f"--image {image!r} is not the name of an image")
    in_bucket = bundle.out.startswith("s3://")
    mount = PurePosixPath(bundle.out).parent
    if not in_bucket and (claim is None or mount == mount.parent):
        raise ValueError(
            "pods lose their files: give --out s3://..., or --out /MOUNT/NAME with a shared volume's --claim"
        )

    volumes: list[dict[str, Any]] = [{"name": "sweep", "configMap": {"name": bundle.label}}]
    mounts = [
        {"name": "sweep", "mountPath": "/etc/qsweep"},
        {"name": "sweep", "mountPath": f"{HOME}/ray_bootstrap_config.yaml", "subPath": "ray_bootstrap_config.yaml"},
    ]
    if not in_bucket:
        volumes.append({"name": "results", "persistentVolumeClaim": {"claimName": claim}})
        mounts.append({"name": "results", "mountPath": str(mount)})
    # `ray start` refuses to form a cluster under the setting left out here, and KubeRay gives it no address.
    settings = {name: value for name, value in RAY_SETTINGS.items() if name != "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"}

    def group(name: str, cpus: int, gpus: int, memory: int, **start: str) -> dict[str, Any]:
        container = {
            "name": name,
            "image": image,
            "env": [{"name": name, "value": value} for name, value in (settings | JOB_SETTINGS).items()],
            "envFrom": [{"secretRef": {"name": secret}}] if secret else [],
            "resources": _resources(cpus, gpus, memory),
            "volumeMounts": mounts,
        }
        return {
            "rayStartParams": {"object-store-memory": str(OBJECT_STORE_BYTES), **start},
            "template": {"spec": {"containers": [container], "volumes": volumes}},
        }

    # The entry point passes through two shells, so all that a user wrote is in a file instead.
    script = f"""set -eu
scratch=$(mktemp -d)
{bundle.unpack_commands('"$scratch"')}
exec python {bundle.run_arguments('"$scratch"')}
"""
    files = {"run.sh": script, "ray_bootstrap_config.yaml": "{}"}
    head = group("head", 1, 0, HEAD_MEMORY, **{"num-cpus": "0"})
    if not in_bucket:
        # A new shared volume belongs to root, and Kubernetes applies `fsGroup` to no volume of NFS's kind.
        files["prepare.sh"] = _PREPARE.format(out=quote(bundle.out), user=USER)
        prepare = {"name": "prepare", "image": image, "command": ["sh", "/etc/qsweep/prepare.sh"]}
        prepare_as_root = prepare | {"securityContext": {"runAsUser": 0}, "volumeMounts": mounts}
        head["template"]["spec"]["initContainers"] = [prepare_as_root | {"resources": _resources(1, 0, 2**27)}]
    memory = bundle.node_memory(cpus, memory)
    worker = group("worker", cpus, gpus, memory)
    worker["rayStartParams"]["memory"] = str(memory - OVERHEAD_BYTES)
    replicas = dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), workers)
    job = {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": bundle.label},
        "spec": {
            "entrypoint": "sh /etc/qsweep/run.sh",
            "shutdownAfterJobFinishes": True,
            "backoffLimit": RETRIES,  # each retry is a new cluster, which goes on from the storage
            "rayClusterSpec": {
                "rayVersion": version("ray"),
                "authOptions": {"mode": "token"},
                "headGroupSpec": head,
                "workerGroupSpecs": [{"groupName": "trials", **replicas, **worker}],
            },
        },
    }
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": bundle.label}, "data": files}
    return yaml.dump_all([config_map, job], Dumper=_Dumper, sort_keys=False, allow_unicode=True)
