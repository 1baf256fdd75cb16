"""The commands. Each imports what it needs when it runs, so that `qsweep --help` starts at once."""
