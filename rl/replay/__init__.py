"""Experience replay: the ring of observations, its priorities, and the form in which it holds observations."""
