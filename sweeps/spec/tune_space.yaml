# What `qsweep tune` searches. It is the same for every game, and always holds the recipe's own values.
# These are multiples of the recipe's value, which follows the game and the budget:
times:
  lr: {loguniform: [0.2, 4]}
  target_update: {loguniform: [0.1, 5]}
  epsilon_decay: {loguniform: [0.1, 3]}
  batch_size: [0.5, 1, 2]
  update_every: [0.5, 1, 2]
# These are the values themselves:
values:
  n_step: {loguniform: [1, 20]}
  gamma: [0.95, 0.98, 0.99, 0.995]
  epsilon_hold: [1, 10, 100]
  loss: [Huber, MSE]
  layers: [64-64, 128-64, 128-128]
