"""Running a pipeline: on local processes, or on a cluster."""

NOTHING_WAS_RUN = "The job's graph is built. Nothing was run."


class NothingWasRun(Exception):
    """A command needs a job's results, and the runner was asked only to build the job's graph."""
