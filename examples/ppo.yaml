# PPO on Pendulum, tuned with ASHA and confirmed on fresh seeds: qsweep run examples/ppo.yaml
base:
  trainer: ppo:train
  env: Pendulum-v1
  steps: 90_000
  params: {n_steps: 128, batch_size: 256}
space:
  params.learning_rate: {loguniform: [3e-4, 1e-2]}
  params.gamma: [0.9, 0.95, 0.99]
seeds: 2
search: {method: random, samples: 15}
scheduler: {grace: 20_000}
confirm: {top: 2, seeds: 4}
