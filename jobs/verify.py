"""`robobake verify`."""

import argparse
import sys

from robobake.jobs.arguments import storage_options_of
from robobake.jobs.terminal.printing import plural, say, size
from robobake.storage import open_store
from robobake.transforms import workers
from robobake.transforms.output.folder import read_manifest
from robobake.transforms.output.verification import check_listing, repeated_keys, verify_shard


def command(arguments: argparse.Namespace) -> int:
    store = open_store(arguments.out, storage_options_of(arguments))
    manifest = read_manifest(store)
    suffixes, shards = [member.suffix for member in manifest.members], manifest.shards
    with workers.local_pool(arguments.workers or workers.available_cores()) as pool:
        started = [pool.submit(verify_shard, store, shard, suffixes) for shard in shards]
        results = [result() for result in started]
    faults = [fault for own, _ in results for fault in own]
    faults += [*check_listing(store, manifest), *repeated_keys(shards, [keys for _, keys in results])]
    if faults:
        say("\n".join(faults))
        say(
            f"\n{plural(len(faults), 'fault')}. Delete the files named above, and run the build's command again.",
            sys.stderr,
        )
        return 1
    samples, total = sum(it.samples for it in shards), sum(it.size for it in shards)
    say(f"{plural(len(shards), 'shard')} match the manifest: {plural(samples, 'sample')}, {size(total)}.")
    return 0
