# A first sweep: six ways to learn CartPole from pixels, three seeds each
base:  # the same for every configuration; docs/settings.md lists all settings
  recipe: paper
  env: CartPole-v0
  model: DQN-PCA
  updates: 5000
  layers: 64-64
  batch_size: 64
  gamma: 0.95
  n_step: 3
  optimizer: Adam
  lr_anneal: linear
  target_update: 100
  replay_size: 50_000
  epsilon_end: 0.02
space:  # every combination is tried
  lr: [0.002, 0.0005, 0.0001]
  history: [1, 3]
seeds: 3
