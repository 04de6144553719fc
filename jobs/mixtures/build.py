"""`robobake build` and `robobake update`, given a mixture file."""

import argparse
import time
from collections import Counter
from collections.abc import Iterator

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.build import open_output, refuse_same_folder, runner_of
from robobake.jobs.mixtures.baking import MixtureResult, bake_mixture
from robobake.jobs.mixtures.file import load_mixture
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.overview import overview_of_builds
from robobake.jobs.mixtures.table import describe_overview
from robobake.jobs.runners import NOTHING_WAS_RUN
from robobake.jobs.terminal.printing import plural, say, size
from robobake.jobs.terminal.report import bullet
from robobake.jobs.terminal.training import describe_training
from robobake.schemas.errors import RobobakeError
from robobake.schemas.manifest import MANIFEST
from robobake.storage import Store, is_local, open_store
from robobake.transforms.job import Mode
from robobake.transforms.output.companions import CARD
from robobake.transforms.output.mixture_folder import has_edited_mixture_card


def command(arguments: argparse.Namespace) -> int:
    """Build the datasets that need it, and show the mixture."""
    started = time.monotonic()
    storage_options = storage_options_of(arguments)
    runner = runner_of(arguments)
    mixture = load_mixture(arguments.dataset, storage_options, arguments)
    out = open_output(arguments.out, storage_options)
    for entry in mixture.entries:
        for folder in (out, out.below(entry.name)):
            refuse_same_folder(folder, entry.store, f"the folder of the dataset {entry.name}")

    mode: Mode = "update"
    old = None
    if arguments.command == "build":
        mode = "overwrite" if arguments.overwrite else "build"
        old = _open_old(arguments, out) if arguments.reuse_images else None
        runner.check_reach(OLD_OUT=arguments.reuse_images)
    result = bake_mixture(mixture, out, mode=mode, old=old, runner=runner)
    place = arguments.out if is_local(arguments.out) else str(out)
    say("\n".join(describe_mixture_result(result, place, out, time.monotonic() - started)))
    return 0


def describe_mixture_result(result: MixtureResult, place: str, out: Store, seconds: float) -> Iterator[str]:
    """`place` is the folder as the user typed it."""
    manifest = result.manifest
    if manifest is None:
        yield NOTHING_WAS_RUN
        return
    builds = {name: build.manifest for name, build in result.builds.items() if build.manifest}
    overview = overview_of_builds(manifest, builds)
    held = f"{overview.contents}, {size(overview.size)}"
    if result.was_complete:
        yield f"{place} is already built: {held}."
    else:
        yield f"Built {place} in {seconds:.1f} s: {held}."
        yield from map(bullet, _work_done(result, out))
    yield from describe_overview(overview)
    yield from describe_training(out)


def _open_old(arguments: argparse.Namespace, out: Store) -> Store:
    old = open_store(arguments.reuse_images, storage_options_of(arguments))
    refuse_same_folder(out, old, "the build given to --reuse-images")
    if old.stat(MANIFEST) is None:
        raise RobobakeError(f"{old} is not a finished build: it has no {MANIFEST}.")
    return old


def _work_done(result: MixtureResult, out: Store) -> Iterator[str]:
    if not result.written:
        yield "No dataset had to be built."
    elif len(result.written) < len(result.builds):
        yield f"Only {some_of(result.written)} had to be built."
    counters = Counter(result.builds[result.written[0]].counters) if result.written else Counter()
    if counters["pictures_reused"]:
        yield f"{plural(counters['pictures_reused'], 'picture')} reused, {counters['pictures_encoded']:,} encoded."
    if result.dropped:
        yield f"No longer in the mixture: {some_of(result.dropped)}. Their folders stay until you delete them."
    if has_edited_mixture_card(out):
        yield f"{CARD} has your edits, so it was kept, with the shares that it had. Delete it to get a fresh one."
