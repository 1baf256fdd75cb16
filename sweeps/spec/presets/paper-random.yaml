# Ge and Ouyang's Table 1: a random policy, with all 1,000 episodes counted
base: {recipe: paper, model: Random, episodes: 1000}
space:
  env: [CartPole-v0, Acrobot-v1, MountainCar-v0]
seeds: 1
