"""The process that runs a sweep: its job queue, each environment's search, and its progress."""
