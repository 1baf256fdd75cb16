"""What to try next and how to judge it: samplers, ASHA, objectives and the ranking."""
