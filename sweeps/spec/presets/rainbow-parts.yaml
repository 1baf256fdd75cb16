# Rainbow with one of its six parts left out at a time, as Hessel et al. (2018) did
# The preset `rainbow` says where it departs from the original. For other games, add such as: env=CartPole-v1,Acrobot-v1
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
variants:
  rainbow: {}
  no-double: {model: DQN}
  no-dueling: {dueling: false}
  no-priority: {priority: 0}
  no-multi-step: {n_step: 1}
  no-distribution: {quantiles: 0}
  no-noisy: {noisy: false}
seeds: 5
