"""The Beam transform of `robobake export`: wiring only. The comments give each element."""

import dataclasses
from functools import partial

import apache_beam as beam

from robobake.transforms.export.job import ExportJob
from robobake.transforms.export.planning import plan_files
from robobake.transforms.export.publishing import begin_publishing, finish_publishing, move_files
from robobake.transforms.export.writing import write_file
from robobake.transforms.steps import Workers
from robobake.transforms.wiring import Call, PCollection


@dataclasses.dataclass(eq=False)
class Export(beam.PTransform):  # type: ignore[misc]
    """Writes a finished build as parquet, and puts it in place. `workers` take the place of Beam's."""

    job: ExportJob
    workers: Workers | None = None

    def __post_init__(self) -> None:
        super().__init__()

    def expand(self, pipeline: beam.Pipeline) -> PCollection:
        """The files are planned by a step, since a list of them would grow the job's graph with the build."""
        job = self.job
        return (
            pipeline
            | beam.Create([job])
            | "Plan" >> beam.FlatMap(plan_files)  # FileTask
            | "SpreadFiles" >> beam.Reshuffle()
            | "Write" >> beam.ParDo(Call(partial(write_file, job), self.workers))  # ExportedFile
            | "AllFiles" >> beam.combiners.ToList()
            | "Begin" >> beam.FlatMap(partial(begin_publishing, job))  # some paths
            | "SpreadMoves" >> beam.Reshuffle()
            | "Move" >> beam.ParDo(Call(partial(move_files, job), self.workers))
            | "AllMoves" >> beam.combiners.ToList()
            | "Finish" >> beam.Map(lambda _: finish_publishing(job))
        )
