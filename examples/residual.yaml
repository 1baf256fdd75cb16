# Do depth and dropout help? qsweep run examples/residual.yaml
base: {recipe: modern, env: CartPole-v1, steps: 30_000, network: "residual:Residual"}
space:
  params.blocks: [1, 2]
  params.dropout: [0, 0.1]
seeds: 3
