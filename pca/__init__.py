"""Principal components of game states."""
