# Rainbow (Hessel et al., 2018): double, dueling, prioritised, 3-step, distributional and noisy DQN in one
# For another game, add such as: env=Acrobot-v1. It departs from the original in these ways:
# - The distribution is 51 quantiles (QR-DQN), not 51 fixed atoms, and a transition's priority is its quantile loss.
# - Epsilon-greedy explores beside the noise, which alone is too little here. For noise alone, add: epsilon_start=0
# - The value and the advantages share their hidden layers.
# - The network, learning rate, batch, replay, scaling and periods are the modern recipe's, which suit the game and the
#   budget. The original's are for 200 million frames of Atari.
base:
  recipe: modern
  env: CartPole-v1
  steps: 30_000
  double: target
  dueling: true
  priority: 0.5
  priority_beta: 0.4
  n_step: 3
  n_step_cut: false
  quantiles: 51
  noisy: true
  optimizer: Adam
  adam_eps: 1.5e-4
seeds: 3
