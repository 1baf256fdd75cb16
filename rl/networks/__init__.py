"""Q-networks for several seeds at once, over flat buffers, each layer with its own backward pass."""
