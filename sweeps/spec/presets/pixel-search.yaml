# An ASHA search for the best agent from pixels on each of the paper's games
# docs/results.md gives the runs of it that found the tuned presets.
base:
  recipe: paper
  model: DDQN-PCA
  observation: frames
  pca_states: 2000
  double: target
  batch_size: 64
  replay_size: 100_000
  optimizer: Adam
  lr_anneal: linear
  weight_decay: 0
  updates: 30_000
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  lr: {loguniform: [4e-4, 2e-3]}
  gamma: [0.95, 0.97, 0.99]
  n_step: [2, 3, 5]
  history: [2, 3, 4]
  pca_components: [32, 64]
  pca_whiten: [0, 0.35, 0.7]
  target_update: [50, 200]
  dueling: [false, true]
  epsilon_end: [0, 0.005]
seeds: 2
search: {method: random, samples: 15}
scheduler: {method: asha, grace: 4000, reduction: 3}
confirm: {top: 1, seeds: 10}
