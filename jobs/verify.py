"""`robobake verify`."""

import argparse
import sys

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.runners.pool import available_cores, local_pool
from robobake.jobs.terminal.printing import plural, say, size
from robobake.schemas.manifest import FORMAT_VERSION, Manifest
from robobake.storage import Store, open_store
from robobake.transforms.output.companions import CARD, has_edited_card
from robobake.transforms.output.existing import read_finished_manifest
from robobake.transforms.output.verification import (
    check_listing,
    check_manifest_alone,
    repeated_keys,
    verify_file,
    verify_shard,
)
from robobake.transforms.source.hub_ids import refuse_bare_hub_id


def command(arguments: argparse.Namespace) -> int:
    """Print every fault, and the way to mend them."""
    refuse_bare_hub_id(arguments.out)
    store = open_store(arguments.out, storage_options_of(arguments))
    manifest = read_finished_manifest(store)
    faults = check_manifest_alone(store) or find_faults(store, manifest, arguments.workers or available_cores())
    if faults:
        say("\n".join(faults))
        again = "`robobake update`"
        if manifest.format_version == FORMAT_VERSION:
            again = f"the build's command again, or {again}"
        way_out = f"Delete the files named above, and run {again}. Only what is missing is made."
        say(f"\n{plural(len(faults), 'fault')}. {way_out}", sys.stderr)
        return 1
    shards = manifest.shards
    samples = plural(sum(shard.samples for shard in shards), "sample")
    say(f"{plural(len(shards), 'shard')} match the manifest: {samples}, {size(sum(shard.size for shard in shards))}.")
    if has_edited_card(store, manifest):
        say(f"{CARD} has been edited. Builds and updates keep it; delete it to get a fresh one.")
    return 0


def find_faults(store: Store, manifest: Manifest, workers: int) -> list[str]:
    """Read every file of the build."""
    suffixes = [member.suffix for member in manifest.members]
    part_files = [file for part in manifest.parts if part.files for file in part.files.files]
    with local_pool(workers) as pool:
        shards_started = [pool.call(verify_shard, store, shard, suffixes) for shard in manifest.shards]
        files_started = [pool.call(verify_file, store, file) for file in part_files]
        reports = [wait() for wait in shards_started]
        faults = [fault for report in reports for fault in report.faults]
        faults += [fault for wait in files_started for fault in wait()]
    faults += check_listing(store, manifest)
    faults += repeated_keys(manifest.shards, [report.keys for report in reports])
    return faults
