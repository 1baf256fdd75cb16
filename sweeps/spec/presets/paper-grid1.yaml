# Ge and Ouyang's Table 2: target network, weight decay, loss, annealing and learning rate
base:
  recipe: paper
  updates: 10_000
  max_episode_steps: 20_000
  lr_decay: 2000
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-GS, DDQN-GS]
  target_update: [0, 100, 1000]  # N/A for the twin networks of DDQN-GS, which runs once
  weight_decay: [0.001, 0.1]
  loss: [Huber, MSE]
  lr_anneal: [exponential, none]
  lr: [0.001, 0.0001]
seeds: 1
