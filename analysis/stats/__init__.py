"""Statistics: intervals and tests, models of scores on settings, and what learning curves show."""
