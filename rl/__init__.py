"""Deep Q-learning: settings, games, observations, replay, networks and the learner."""
