# Which of Rainbow's six parts matter? Every combination of them, so that `qsweep glm` gives each one's effect
# With all six, this is the preset `rainbow`, which says where it departs from the original. Hessel et al. left out one
# part at a time; those six rows are among these.
base:
  recipe: modern
  env: CartPole-v1
  steps: 30_000
  double: target
  priority_beta: 0.4
  n_step_cut: false
  optimizer: Adam
  adam_eps: 1.5e-4
space:
  model: [DDQN, DQN]
  dueling: [true, false]
  priority: [0.5, 0]
  n_step: [3, 1]
  quantiles: [51, 0]
  noisy: [true, false]
seeds: 3
