"""Hyperparameter sweeps for deep Q-learning."""
