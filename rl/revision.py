"""Which rule the learner learns by. Runs of different revisions are never one configuration."""

REVISION = 1
"""Raise it whenever settings that were possible before would learn by another rule. A change of rounding is none.

tests/rl/test_revision.py notices a change that forgot.
"""
