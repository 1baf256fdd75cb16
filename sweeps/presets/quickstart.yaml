# A small grid on CartPole from pixels
base:
  env: CartPole-v0
  model: DQN-PCA
  updates: 4000
space:
  lr: [0.001, 0.0003]
  layers: [64, 128-64]
seeds: 3
