# Does double learning help, or was it the weight decay? Ge and Ouyang's DQN had 0.1, and their DDQN 0.0001.
# Twins have no target network. For DDQN-PCA with one, run this again with: model=DDQN-PCA double=target target_update=100
base: {recipe: paper, updates: 20_000}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
  model: [DQN-PCA, DDQN-PCA]
  weight_decay: [0.0001, 0.1]
  target_update: [0, 100]
seeds: 10
