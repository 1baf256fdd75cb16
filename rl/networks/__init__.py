"""Q-networks: plain torch modules, which are the definition, and in `compiled/` their fast forms."""
