"""A runner that calls a build's steps one after the other in the test's own process, without Beam.

It takes a tenth of the time, and a test can watch, repeat or break any task. `--all` runs the same tests on Beam.
"""

from collections import Counter, defaultdict
from unittest import mock

from robobake.jobs.runners.runner import Runner
from robobake.transforms.render.batches import render_batch, search_files
from robobake.transforms.render.summary import summarise
from robobake.transforms.shards.encoding import find_damage
from robobake.transforms.shards.in_turn import write_parts_in_turn
from robobake.transforms.shards.planning import NO_PLAN, plan_build, trial_tasks
from robobake.transforms.shards.publishing import Publication, begin_publishing, last_step, move_files
from robobake.transforms.source.open_files import OpenFiles
from robobake.transforms.source.rows.locate import join_batches, join_clues, searches
from robobake.transforms.steps import run_task


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


class InlineRunner(Runner):
    def bake_all(self, jobs, sources):
        return sum(map(self.bake, jobs, sources), Counter())

    def inspect_all(self, jobs, sources, decode=False):
        return [self.inspect(job, source, decode) for job, source in zip(jobs, sources)]

    def run(self, step, job, task):
        return run_task(step, job, task, OpenFiles())

    def submit(self, step, job, task):
        result = self.run(step, job, task)
        return lambda: result

    def call(self, function, *arguments):
        result = function(*arguments)
        return lambda: result

    def render(self, job, source):
        found = [self.run(search_files, job, where) for where in searches(source)]
        clues = grouped(pair for by_episode in found for pair in by_episode.items())
        batches = grouped(pair for number in clues for pair in join_clues(job.settings, number, clues[number]))
        return [self.run(render_batch, job, join_batches(batch)) for batch in batches.values()]

    def bake(self, job, source):
        with mock.patch("os.fsync", lambda descriptor: None):  # waiting for the disk is most of a small build's time
            return self.run_steps(job, source)

    def run_steps(self, job, source):
        counters = Counter()
        summaries = self.render(job, source)
        for summary in summaries:
            counters.update(summary.counters)
        plan = self.run(plan_build, job, summaries)
        counters.update(write_parts_in_turn([(job, part) for part in (plan or NO_PLAN).parts_to_write], self))
        begun = self.run(begin_publishing, job, Publication(source, plan))
        if begun:
            counters.update(begun.counters)
            for moves in begun.moves:
                self.run(move_files, job, moves)
        self.run(last_step, job, None)
        return +counters

    def inspect(self, job, source, decode=False):
        summary = summarise(job, self.render(job, source))
        for task in trial_tasks(job, summary) if decode else ():
            self.run(find_damage, job, task)
        return summary


class RepeatingRunner(InlineRunner):
    """Runs each task twice and takes the second result, as a cluster may. Keeps the tasks, to be run once more."""

    def __init__(self):
        super().__init__()
        self.tasks = []

    def run(self, step, job, task):
        self.tasks.append((step, job, task))
        super().run(step, job, task)
        return super().run(step, job, task)
