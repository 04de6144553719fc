"""Running a pipeline: on local processes, or on a cluster."""
