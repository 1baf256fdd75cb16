# The winner of pixel-search on MountainCar
base:
  recipe: paper
  env: MountainCar-v0
  model: DDQN-PCA
  updates: 30_000
  observation: frames
  history: 2
  pca_states: 2000
  pca_components: 32
  pca_whiten: 0.7
  dueling: true
  gamma: 0.95
  n_step: 3
  double: target
  target_update: 50
  batch_size: 64
  replay_size: 100_000
  optimizer: Adam
  lr: 0.00194
  lr_anneal: linear
  weight_decay: 0
  epsilon_end: 0
seeds: 3
