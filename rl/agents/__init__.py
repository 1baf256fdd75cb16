"""How an agent chooses actions and learns: exploration, targets, losses and optimizers."""
