"""Running a Ray node on this machine."""
