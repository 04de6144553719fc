"""What `build` and `update` say when they are done."""

from collections import Counter
from collections.abc import Iterator

from robobake.jobs.passes import Result
from robobake.jobs.runners import NOTHING_WAS_RUN
from robobake.jobs.terminal.printing import plural, size
from robobake.jobs.terminal.report import bullet, describe_findings, describe_problems
from robobake.jobs.terminal.training import describe_training
from robobake.schemas.manifest import FORMAT_VERSION, Manifest
from robobake.storage import Store, is_local
from robobake.transforms.output.companions import CARD, has_edited_card


def describe_result(result: Result, out: str, store: Store, seconds: float, is_reusing: bool = False) -> Iterator[str]:
    """`out` is the folder as the user typed it. With `is_reusing`, even a count of no reused pictures is shown."""
    manifest = result.manifest
    if manifest is None:
        yield NOTHING_WAS_RUN
        return
    yield _headline(result, manifest, out if is_local(out) else str(store), seconds)
    yield from map(bullet, _splits(manifest))
    if not result.was_complete:
        yield from map(bullet, _work_done(result, manifest, is_reusing))
        if has_edited_card(store, manifest):
            yield bullet(f"{CARD} has your edits, so it was kept. Delete it to get a fresh one from the same command.")
    if manifest.format_version < FORMAT_VERSION:
        yield bullet(f"It is in format version {manifest.format_version}. `robobake update` brings it up to date.")
    yield from describe_findings(manifest.findings)
    if manifest.skipped_episodes:
        yield "\nSkipped, and listed in the manifest:"
        yield from describe_problems(manifest.skipped_episodes)
    if manifest.format_version > 1:
        yield from describe_training(store)


def _headline(result: Result, manifest: Manifest, place: str, seconds: float) -> str:
    shards = manifest.shards
    samples = plural(manifest.findings.counts.samples, "sample")
    held = f"{samples} in {plural(len(shards), 'shard')}, {size(sum(shard.size for shard in shards))}"
    is_update = result.changes is not None
    if result.was_complete:
        return f"{place} is {'up to date' if is_update else 'already built'}: {held}."
    return f"{'Updated' if is_update else 'Built'} {place} in {seconds:.1f} s: {held}."


def _splits(manifest: Manifest) -> Iterator[str]:
    if len(manifest.splits) > 1:
        for name, split in manifest.splits.items():
            yield f"{name}: {plural(split.samples, 'sample')} from {plural(len(split.episodes), 'episode')}"
    elif manifest.settings.val:
        yield "One side of --val has no episode left, and an update moves none. `build --overwrite` chooses anew."


def _work_done(result: Result, manifest: Manifest, is_reusing: bool) -> Iterator[str]:
    counters = Counter(result.counters)
    if result.changes is not None:
        yield ", ".join(result.changes.describe() or ["No episode was added, changed or removed"]) + "."
    if result.changes is not None or counters["parts_written"] < len(manifest.parts):
        written = plural(counters["shards"], "shard")
        yield f"{written} written, in {counters['parts_written']:,} of {plural(len(manifest.parts), 'part')}."
    if counters["samples_resumed"]:
        yield f"{plural(counters['samples_resumed'], 'sample')} came from an interrupted run."
    reused = counters["pictures_reused"]
    encoded = counters["pictures_encoded"]
    if reused or (encoded and (is_reusing or result.changes is not None)):
        yield f"{plural(reused, 'picture')} reused, {encoded:,} encoded."
