"""Check that nodes can run a sweep's trials, before the first trial and as nodes join."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import ray
from ray import cloudpickle
from ray.exceptions import RayError
from ray.tune import PlacementGroupFactory
from ray.util.placement_group import PlacementGroup, placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qsweep.cluster.connect import Cluster
from qsweep.cluster.ray_internals import has_autoscaler
from qsweep.cluster.submit.jobs import CHECKED, WAITING

CHECK_SECONDS = 20
# How long a sweep waits while no node can hold its trials.
STARVED_SECONDS = 600
LIBRARIES = ("torch", "numpy", "numba", "gymnasium", "pyarrow")
PACKAGES = ("qsweep.sweeps", "qsweep.rl", "qsweep.pca")


@dataclass(frozen=True)
class Need:
    """What one trial reserves."""

    cpus: float
    memory: int  # bytes
    gpus: float = 0  # a share of one

    @property
    def resources(self) -> dict[str, float]:
        amounts = {"CPU": self.cpus, "memory": self.memory, "GPU": self.gpus}
        return {name: amount for name, amount in amounts.items() if amount}

    def slots(self, node: dict[str, Any]) -> int:
        """How many such trials the node holds. A share of a GPU must fit on one card."""
        offered = node["Resources"]
        counts = {name: int(offered.get(name, 0) / amount + 1e-9) for name, amount in self.resources.items()}
        if self.gpus:
            counts["GPU"] = int(offered.get("GPU", 0)) * int(1 / self.gpus + 1e-9)
        return min(counts.values())


def describe(resources: dict[str, float]) -> str:
    gpus = f", {resources['GPU']:g} GPU" if resources.get("GPU") else ""
    return f"{resources.get('CPU', 0):g} CPU, {resources.get('memory', 0) / 2**30:.1f} GiB{gpus}"


class _Reservation(PlacementGroupFactory):
    """Keeps off the nodes that are unfit when the trial is placed. It stays equal to itself, so actors are reused."""

    # On the class, because Tune copies and pickles instances.
    unfit: ClassVar[set[str]] = set()

    def to_placement_group(self) -> PlacementGroup:
        selector = [{"ray.io/node-id": f"!in({','.join(self.unfit)})"}] if self.unfit else None
        return placement_group(self.bundles, bundle_label_selector=selector)


def _inspection(probe: Callable[[], object]) -> Callable[[], str | None]:
    """A function that says what is wrong with the node it runs on.

    It is a closure over built-ins alone, so that it travels by value and runs where qsweep is missing or different.
    """

    def versions() -> dict[str, str]:
        import hashlib
        from importlib import metadata, util
        from pathlib import Path

        found = {}
        for name in ("qsweep", *LIBRARIES):
            try:
                found[name] = metadata.version(name).partition("+")[0]  # CPU and CUDA builds may mix
            except metadata.PackageNotFoundError:
                return found | {name: "missing"}
        # Installs from two commits have one version number.
        digest = hashlib.sha256()
        for package in PACKAGES:
            folder = Path(util.find_spec(package).origin).parent  # type: ignore[union-attr, arg-type]
            for path in sorted(folder.rglob("*.py")):
                digest.update(path.read_bytes())
        return found | {"qsweep's source": digest.hexdigest()[:8]}

    expected, pickled = versions(), cloudpickle.dumps(probe)

    def inspect() -> str | None:
        import pickle

        for name, version in versions().items():
            if version != expected.get(name):
                return f"{name} is {version} there, and {expected.get(name)} on the driver"
        try:
            pickle.loads(pickled)()
        except (OSError, ValueError) as error:
            return f"it cannot use the storage: {error}"
        return None

    return inspect


class Preflight:
    """The checks for one sweep. `probe` runs on each node, and raises OSError or ValueError if storage is amiss."""

    def __init__(self, cluster: Cluster, probe: Callable[[], object], warn: Callable[[str], None]) -> None:
        self._warn = warn
        # A trial calls this as it starts, since it may land on a new node before that node's check has ended.
        self.inspect: Callable[[], str | None] = (lambda: None) if cluster.embedded else _inspection(probe)
        self._embedded = cluster.embedded
        self._task = ray.remote(num_cpus=0, max_retries=0)(self.inspect)
        self._nodes: dict[str, dict[str, Any]] = {}
        self._pending: dict[Any, str] = {}
        self._needs: set[Need] = set()
        self._polled = self._fed = time.monotonic()
        _Reservation.unfit.clear()

    def check(self, needs: Iterable[Need]) -> None:
        """Before the first trial: raise unless every node is fit, and each need fits on a node that is or may come."""
        self._needs = set(needs)
        self._look()
        count = sum("CPU" in node["Resources"] for node in self._fit())
        # A cluster with no workers expects some, and an autoscaler adds nodes only once trials wait for them.
        if (unmet := self._unmet()) and (self._embedded or (count and not has_autoscaler())):
            raise ValueError(unmet)
        faults = self._collect(CHECK_SECONDS)
        faults += [f"{self._name(node)}: no answer within {CHECK_SECONDS} s" for node in self._pending.values()]
        if faults:
            raise OSError("not every node can run this sweep:\n  " + "\n  ".join(faults))
        if unmet:
            self._warn(f"{WAITING}, for up to {STARVED_SECONDS // 60} minutes: {unmet}")
        elif not self._embedded:
            self._warn(f"{count} node{'s' * (count != 1)} {CHECKED}")

    def poll(self) -> None:
        """While trials run: check new nodes, and keep trials off the unfit. Does not block; call it often."""
        now = time.monotonic()
        if self._embedded or now - self._polled < 1:
            return
        self._polled = now
        self._look()
        for fault in self._collect(0):
            self._warn(f"no trials will run on {fault}")
        if not (unmet := self._unmet()):
            self._fed = now
        elif now - self._fed > STARVED_SECONDS:
            raise TimeoutError(f"for {STARVED_SECONDS} s, {unmet}")

    def slots(self, need: Need) -> int:
        """How many such trials the fit nodes hold at once."""
        return sum(need.slots(node) for node in self._fit())

    @staticmethod
    def reserve(need: Need) -> PlacementGroupFactory:
        """The resources of a Tune trial."""
        return _Reservation([need.resources])

    def _fit(self) -> list[dict[str, Any]]:
        return [node for key, node in self._nodes.items() if node["Alive"] and key not in _Reservation.unfit]

    def _name(self, key: str) -> str:
        return "node {NodeManagerAddress} ({NodeManagerHostname})".format(**self._nodes[key])

    def _look(self) -> None:
        for node in ray.nodes():
            key = node["NodeID"]
            if key not in self._nodes and node["Alive"] and node["Resources"].get("CPU") and not self._embedded:
                there = NodeAffinitySchedulingStrategy(key, soft=False)
                self._pending[self._task.options(scheduling_strategy=there).remote()] = key
            self._nodes[key] = node

    def _collect(self, seconds: float) -> list[str]:
        if not self._pending:
            return []
        faults = []
        for answer in ray.wait(list(self._pending), num_returns=len(self._pending), timeout=seconds)[0]:
            key = self._pending.pop(answer)
            try:
                fault = ray.get(answer)
            except RayError as error:
                fault = f"its check failed: {str(error).strip().splitlines()[-1]}"
            if fault:
                _Reservation.unfit.add(key)
                faults.append(f"{self._name(key)}: {fault}")
        return faults

    def _unmet(self) -> str | None:
        for need in self._needs:
            if not self.slots(need):
                sizes = sorted({describe(node["Resources"]) for node in self._fit() if "CPU" in node["Resources"]})
                there = f"the nodes have {'; '.join(sizes)}" if sizes else "no usable node offers cores"
                return f"no node can hold a trial of {describe(need.resources)}; {there}"
        return None
