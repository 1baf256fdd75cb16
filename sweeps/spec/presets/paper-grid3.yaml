# Ge and Ouyang's Table 4: batch size and learning rate for DDQN-GS
# The paper states a weight decay of 0.1, but its DDQN runs had 0.0001. Every model here gets 0.0001.
base: {recipe: paper, model: DDQN-GS, updates: 100_000}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  batch_size: [32, 128]
  lr: [0.01, 0.005, 0.001]
seeds: 1
