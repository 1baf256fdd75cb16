# The winner of pixel-search on CartPole
base:
  recipe: paper
  env: CartPole-v0
  model: DDQN-PCA
  updates: 100_000
  observation: frames
  history: 4
  pca_states: 2000
  pca_components: 64
  dueling: true
  gamma: 0.97
  n_step: 2
  double: target
  target_update: 200
  batch_size: 64
  replay_size: 100_000
  optimizer: Adam
  lr: 0.00108
  lr_anneal: linear
  weight_decay: 0
  epsilon_end: 0
seeds: 3
