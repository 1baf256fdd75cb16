# Ge and Ouyang's Table 6: all eight models
# The paper states a weight decay of 0.1, but its DDQN runs had 0.0001. Every model here gets 0.0001.
base: {recipe: paper, updates: 100_000, layers: 32-64-64}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-GS, DDQN-GS, DQN-PCA, DDQN-PCA, DQCNN-PCA, DDQCNN-PCA, DQCNN-PCA-Mini, DDQCNN-PCA-Mini]
seeds: 1
