"""Handing a sweep to Ray's Jobs API, Slurm or KubeRay."""
