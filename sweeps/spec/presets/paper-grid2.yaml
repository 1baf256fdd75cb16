# Ge and Ouyang's Table 3: weight decay, batch size and learning rate
base:
  recipe: paper
  updates: 50_000
  max_episode_steps: 20_000
  lr_decay: 2000
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-GS, DDQN-GS]
  weight_decay: [0.1, 0.5, 1]
  batch_size: [32, 128]
  lr: [0.01, 0.001]
seeds: 1
