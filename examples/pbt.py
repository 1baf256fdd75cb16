"""Population-based training of qsweep's learner, with Ray Tune's own scheduler: python examples/pbt.py"""

from pathlib import Path

from ray import tune
from ray.tune.schedulers import PopulationBasedTraining

import qsweep


def train_population(out, steps=50_000, population=4, interval=3):
    mutations = {"lr": tune.loguniform(1e-5, 1e-2), "n_step": [1, 3, 5, 10]}
    scheduler = PopulationBasedTraining(
        time_attr="training_iteration",  # each is eval_every steps, and ends in a test phase
        perturbation_interval=interval,
        hyperparam_mutations=mutations,
        synch=True,  # with fewer cores than trials, members are still compared at the same step
    )
    settings = {"env": "CartPole-v1", "steps": steps, "eval_every": steps // 10, "lr_anneal": "none"}
    return tune.Tuner(
        qsweep.Trainable,
        param_space=settings | {"seed": tune.randint(0, 10_000)},
        tune_config=tune.TuneConfig(
            metric="score", mode="max", scheduler=scheduler, num_samples=population, reuse_actors=True
        ),
        run_config=tune.RunConfig(name=out.name, storage_path=str(out.parent.resolve()), verbose=0),
    ).fit()


if __name__ == "__main__":
    with qsweep.local_ray():
        best = train_population(Path("runs/pbt")).get_best_result()
    print(qsweep.load("runs/pbt").text())
    print("The best policy:", Path(best.checkpoint.path, "policy.pt"))
