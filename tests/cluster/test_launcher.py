from pathlib import Path

import yaml
from ray.autoscaler._private.util import prepare_config, validate_config


def test_ray_accepts_the_launcher_config():
    written = yaml.safe_load((Path(__file__).parents[2] / "deploy" / "launcher.yaml").read_text())
    config = prepare_config(written)
    validate_config(config)
    (nodes,) = config["available_node_types"].values()
    assert nodes["min_workers"] == len(config["provider"]["worker_ips"])
