# Ge and Ouyang's Table 8: convolutions against PCA, single against double
# The paper states a weight decay of 0.1, but its DDQN runs had 0.0001. Every model here gets 0.0001.
base: {recipe: paper, updates: 100_000}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-GS, DDQN-GS, DQN-PCA, DDQN-PCA]
seeds: 1
