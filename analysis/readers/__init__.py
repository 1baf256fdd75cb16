"""Readers of the directories that `load` accepts, one for each program that writes them."""
