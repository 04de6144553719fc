"""What a change costs, against a fresh build: another recipe, another shuffle, a corrected label, and more episodes."""

import json
from functools import partial
from pathlib import Path

from benchmarks.conversions import joined
from benchmarks.measure import Bench, Timing, timed
from benchmarks.tables import print_table

_NEW_SHARE = 0.05
_SECOND_RECIPE = ("--recipe", "subtask_mem")
_CORRECTION = "episode,start,end,style,text\n0,0,1,subtask,wait for the operator\n"


def run(bench: Bench, dataset: Path | None) -> None:
    """The dataset's last episode is held back, so that the update has pictures that no build has seen."""
    base = bench.base(dataset)
    *known, new = range(json.loads((base / "meta/info.json").read_text())["total_episodes"])
    chunks = [known] * bench.repeats
    new_chunks = [[new]] * max(round(_NEW_SHARE * len(known) * bench.repeats), 1)
    growing = bench.scratch / "growing"
    built = bench.scratch / "build"
    labels = bench.scratch / "labels.csv"
    labels.write_text(_CORRECTION)

    def build_afresh() -> Timing:
        return bench.build(joined(base, bench.emptied("growing"), chunks), "build")

    def copy_shards() -> Timing:
        return timed("sh", "-c", 'cp -r "$0" "$1" && sync', built / "train", bench.emptied("second"))

    def update_with_new_episodes() -> Timing:
        bench.emptied("second")
        return timed(bench.robobake, "update", joined(base, growing, chunks + new_chunks), built)

    reusing = partial(bench.build, growing, "second", "--reuse-images", built, *_SECOND_RECIPE)
    updating = partial(timed, bench.robobake, "update", growing, built)
    timings = bench.medians(
        {
            "A fresh build": build_afresh,
            "Another recipe, with `--reuse-images`": reusing,
            "The same with another `--seed`": partial(reusing, "--seed", 1),
            "Copying the shards": copy_shards,
            f"`update` with {len(new_chunks)} more episodes": update_with_new_episodes,
            "`update` with nothing to do": updating,
            "`update` with one corrected label": partial(updating, "--annotations", labels),
        }
    )
    fresh = timings["A fresh build"].seconds
    rows = [[name, f"{timing.seconds:.1f}", f"{fresh / timing.seconds:.1f} ×"] for name, timing in timings.items()]
    print_table(["Work", "Seconds", "Against a fresh build"], rows)
