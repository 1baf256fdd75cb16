# Ge and Ouyang's Table 7: sixteen shapes of the PCA models' network
# The paper states a weight decay of 0.1, but its DDQN runs had 0.0001. Every model here gets 0.0001.
base: {recipe: paper, updates: 20_000}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-PCA, DDQN-PCA]
  layers: [16, 32, 64, 128, 16-32, 32-16, 32-32, 64-16, 64-32, 64-64, 128-64,
           16-32-64, 32-32-16, 64-32-16, 128-64-32, 128-128-64-32]
seeds: 1
