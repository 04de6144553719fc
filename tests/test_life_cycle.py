"""Whatever happens to a dataset and its build, the manifest never lies, and an update gives a fresh build's samples.

Set ROBOBAKE_TEST_STORIES to run more stories than the quick suite has time for.
"""

import os
import random
import shutil

import pytest
import xxhash

from robobake.jobs.build import build
from robobake.jobs.update import update
from robobake.schemas.settings import Settings
from tests.inline import RepeatingRunner
from tests.support import manifest, samples
from tests.takes import FRAMES, RECIPE, STATE, Takes, published, seen
from tests.watching import changes_made_by, is_killed, verify

pytestmark = pytest.mark.usefixtures("inline")

STORIES = int(os.environ.get("ROBOBAKE_TEST_STORIES", "6"))
EVENTS_IN_A_STORY = 12
STAGING = ".robobake-staging"
SPLITS = ("train", "val")


def listed_checksums(document):
    checksums = {}
    for split in document["splits"].values():
        for shard in split["shards"]:
            checksums[shard["path"]] = shard["checksum"]
            checksums[f"{shard['path']}.idx"] = shard["index_checksum"]
            checksums[f"{shard['path']}.npy"] = shard["table_checksum"]
    for part in document["parts"]:
        checksums |= {file["path"]: file["checksum"] for file in part["files"].values()}
    return checksums


def by_key(out):
    found = [sample for split in SPLITS for sample in samples(out, split)]
    return {sample["__key__"]: sample | {"action.npy": sample["action.npy"].tolist()} for sample in found}


class Story:
    """A dataset and its build, and all that may happen to them."""

    def __init__(self, seed, folder):
        self.random = random.Random(seed)
        self.folder = folder
        self.out = folder / "out"
        self.dataset = Takes(folder / "takes", 3, joined=self.random.random() < 0.5)
        self.settings = Settings(
            part_samples=self.random.choice([FRAMES, 2 * FRAMES]),
            val=self.random.choice([None, 0.4]),
            shards=self.random.choice([None, 2]),
            skip_bad_episodes=True,
        )
        self.deleted = set()
        self.versions = [self.dataset.expected()]  # of the dataset, one of which a manifest must stand for
        self.sides = {}
        self.kills = 0

    def append(self):
        self.dataset.append(self.random.randint(1, 2), frames=self.random.randint(2, 5))

    def edit(self):
        take = self.random.choice(self.dataset.takes[2:] or self.dataset.takes)
        changes = [{"subtask": f"{take.subtask} on"}, {"gain": take.gain + 1}, {"filmed": take.filmed + 1}]
        self.dataset.edit(self.dataset.takes.index(take), **self.random.choice(changes))

    def append_a_damaged_episode(self):
        self.dataset.append(is_damaged=True)

    def remove(self):
        episode = self.random.randrange(len(self.dataset.takes))
        left = self.dataset.takes[:episode] + self.dataset.takes[episode + 1 :]
        if len(left) > 1 and not any(take.is_damaged for take in left[:2]):  # --val needs a sound one on each side
            self.dataset.remove(episode)

    def delete_a_file(self):
        paths = sorted(path for path in self.out.rglob("*") if path.is_file())
        staged = [path for path in paths if STAGING in path.parts]
        for path in self.random.sample(staged or paths, min(len(staged or paths), self.random.randint(1, 3))):
            path.unlink()
            self.deleted.add(str(path.relative_to(self.out)))

    def delete_the_staging_folder(self):
        shutil.rmtree(self.out / STAGING, ignore_errors=True)

    def update(self, runner=None):
        self._run(self.out, runner)
        self.deleted.clear()
        assert verify(self.out).status == 0
        assert seen(self.out) == self.dataset.expected()
        assert not (self.out / STAGING).exists()

    def update_with_every_task_twice(self):
        self.update(RepeatingRunner())

    def kill(self):
        """A rehearsal on a copy counts the changes, so that the kill can land on any of them, the switch's most."""
        rehearsal = self.folder / "rehearsal"
        shutil.rmtree(rehearsal, ignore_errors=True)
        if self.out.exists():
            shutil.copytree(self.out, rehearsal)
        changes = changes_made_by(lambda: self._run(rehearsal))
        in_the_build = [number for number, path in enumerate(changes) if not path.startswith(STAGING)]
        moment = self.random.choice(self.random.choice([in_the_build, None]) or range(len(changes)))
        self.kills += is_killed(lambda: self._run(self.out), after=moment)

    def check_manifest(self):
        if not (self.out / "manifest.json").exists():
            return
        checksums = listed_checksums(manifest(self.out))
        missing = {path for path in checksums if not (self.out / path).exists()}
        assert missing <= self.deleted
        for path in checksums.keys() - missing:
            assert xxhash.xxh128_hexdigest((self.out / path).read_bytes()) == checksums[path], path
        if missing:
            printed = verify(self.out).out
            assert all(path in printed for path in missing)
        else:
            assert seen(self.out) in self.versions
            self._check_sides()

    def _check_sides(self):
        sides = {sample.barcode: split for split in SPLITS for sample in seen(self.out, [split])}
        assert [barcode for barcode, split in sides.items() if self.sides.get(barcode, split) != split] == []
        self.sides = sides

    def _run(self, out, runner=None):
        """`update`, or where nothing is left for it to start from, the command that its error names."""
        self.versions.append(self.dataset.expected())
        if any((out / path).exists() for path in ("manifest.json", STATE)):
            update(self.dataset.root, out, runner=runner)
        else:
            self.sides = {}
            (out / "README.md").unlink(missing_ok=True)  # nothing is left to show that it was not edited
            build(self.dataset.root, out, RECIPE, self.settings, overwrite=True, runner=runner)


CHANGES = [
    Story.append,
    Story.append,
    Story.edit,
    Story.edit,
    Story.remove,
    Story.remove,
    Story.append_a_damaged_episode,
]
LOSSES = [Story.delete_a_file, Story.delete_a_file, Story.delete_the_staging_folder]
RUNS = [Story.kill, Story.kill, Story.kill, Story.update, Story.update_with_every_task_twice]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(STORIES))
def test_any_story_ends_with_the_samples_of_a_fresh_build(seed, tmp_path):
    story = Story(seed, tmp_path)
    events = [Story.kill, Story.update]
    while len(events) < EVENTS_IN_A_STORY:
        events += [story.random.choice(kind) for kind in (CHANGES, RUNS, LOSSES) if story.random.random() < 0.8]
    for event in [*events, Story.update]:
        print(event.__name__)
        event(story)
        story.check_manifest()
    assert story.kills

    fresh = tmp_path / "fresh"
    build(story.dataset.root, fresh, RECIPE, story.settings)
    assert by_key(story.out) == by_key(fresh)
    build(story.dataset.root, story.out, RECIPE, story.settings, overwrite=True)
    assert published(story.out) == published(fresh)
