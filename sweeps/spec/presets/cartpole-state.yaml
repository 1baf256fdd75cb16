# Gymnasium's CartPole-v1 from its state, with the 500-step limit; 475 counts as solved
base:
  recipe: paper
  env: CartPole-v1
  observation: state
  updates: 20_000
  layers: 64-64
  batch_size: 64
  n_step: 10
  double: target
  target_update: 200
  optimizer: Adam
  lr_anneal: linear
  weight_decay: 0
  grad_clip: 0
  replay_size: 100_000
  epsilon_end: 0.02
  epsilon_decay: 2000
space:
  model: [DQN, DDQN]
seeds: 5
objective: {measure: evaluation, epsilon: 0, episodes: 20, every: 10_000}
