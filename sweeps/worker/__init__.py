"""The process that trains a job: its steps, checkpoints and logs."""
