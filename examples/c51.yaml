# C51 against the built-in network and loss: qsweep run examples/c51.yaml
base: {recipe: modern, env: CartPole-v1, steps: 30_000, loss: "c51:loss"}
space:
  network: [none, "c51:Net"]
seeds: 3
