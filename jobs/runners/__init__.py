"""Running a pipeline: on local processes, or on a cluster."""


class NothingWasRun(Exception):
    """A command needs a job's results, and the runner was asked only to build the job's graph."""
