# Sprague's protocol on Breakout: four settings, at a hundredth of his budget
# It shows the workings and the report. Runs this short learn little.
base:
  recipe: paper
  env: ALE/Breakout-v5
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
  epsilon_decay: 10_000
  replay_size: 50_000
  updates: 50_000
  eval_every: 5000  # an epoch
  eval_actions: 2000
  gamma: 0.95
space:
  lr: [0.0001, 0.0002]
  rms_decay: [0.95, 0.99]
seeds: 1
objective: best-evaluation
