# Sprague's 24 settings on three MinAtar games, at a hundredth of his budget. It needs: pip install minatar
# MinAtar is not Atari: a game is a few 10x10 maps of objects, so the network is small and no frames are stacked.
base:
  recipe: paper
  model: DQN-GS
  observation: image
  clip_rewards: true
  channels: 8
  kernels: 3
  strides: 1
  head_layers: 64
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
  epsilon_decay: 10_000
  replay_size: 50_000
  updates: 50_000
  eval_every: 5000  # an epoch
  eval_actions: 2000
space:
  env: [MinAtar/Breakout-v1, MinAtar/Seaquest-v1, MinAtar/SpaceInvaders-v1]
  lr: [0.00005, 0.0001, 0.0002, 0.0004]
  rms_decay: [0.95, 0.99]
  gamma: [0.9, 0.95, 0.99]
seeds: 1
objective: best-evaluation
