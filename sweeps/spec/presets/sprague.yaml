# After Sprague: 24 settings of the 2013 DQN on three Atari games, 5 million actions a run
# His paper does not list the values that he swept. These lie around his code's defaults: 0.0002, 0.99 and 0.95.
base:
  recipe: paper
  model: DQN-GS
  atari_protocol: 2013
  observation: frames
  history: 4
  frame_skip: 4
  sticky_actions: 0
  max_episode_steps: 1_000_000  # longer than any game
  clip_rewards: true
  channels: 16-32
  kernels: 8-4
  strides: 4-2
  head_layers: 256
  batch_norm: false
  pool: 1
  leak: 0
  init: sprague
  target_update: 0
  loss: MSE
  batch_size: 32
  update_every: 1
  optimizer: RMSProp-Sprague
  lr_anneal: none
  weight_decay: 0
  grad_clip: 0
  epsilon_schedule: linear
  epsilon_start: 1
  epsilon_end: 0.1
  eval_epsilon: 0.05
  epsilon_decay: 1_000_000
  replay_size: 1_000_000
  updates: 5_000_000
  eval_every: 50_000  # an epoch
  eval_actions: 10_000
space:
  env: [ALE/Breakout-v5, ALE/Seaquest-v5, ALE/Enduro-v5]
  lr: [0.00005, 0.0001, 0.0002, 0.0004]
  rms_decay: [0.95, 0.99]
  gamma: [0.9, 0.95, 0.99]
seeds: 1
objective: best-evaluation
