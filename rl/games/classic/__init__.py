"""CartPole, Acrobot and MountainCar, compiled."""
