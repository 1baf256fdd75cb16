"""Ray Tune: the actor that trains jobs, and the adapter that feeds it from the job queue."""
