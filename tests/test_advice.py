"""Whatever is done to a dataset's pictures, `check --deep` foretells the build, and no advice gives a wrong sample.

Every picture shows its row's `index` as a barcode. No mutation here is one that the dataset cannot reveal.
"""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, assume, event, given, settings
from hypothesis import strategies as st

from tests import edits, video_edits
from tests.edits import DATA, EPISODES, FRONT_VIDEO, barcode_video, edit_column, picture_bytes
from tests.support import DATASETS, FRONT, attempt, barcode, check, draw_barcode, pixels, samples
from tests.video_edits import STARTS, drawn_video, episode_rows, episode_video, indices_of, timed_video

EXAMPLES = int(os.environ.get("ROBOBAKE_EXAMPLES", "8"))
FRAMES = range(179)
MOST_STEPS = 4
ADVICE = re.compile(
    r"--skip-bad-episodes|--align-frames (?:position|nearest)|--size \d+x\d+|--cameras obs[\w.,]*\w|--episodes"
)


class Target(NamedTuple):
    """What a mutation is applied to. Each uses the fields that it needs."""

    root: Path
    episode: int
    frame: int  # in that episode

    @property
    def index(self):
        return STARTS[self.episode] + self.frame

    @property
    def video(self):
        """That holds the episode's pictures from the front camera."""
        return self.root / FRONT_VIDEO if self._is_shared else episode_video(self.root, self.episode)

    @property
    def shown(self):
        """By that video."""
        return FRAMES if self._is_shared else indices_of(self.episode)

    @property
    def rows(self):
        return self.root / DATA if self._is_shared else episode_rows(self.root, self.episode)

    @property
    def _is_shared(self):
        return (self.root / EPISODES).exists()


def lose_a_frame(at):
    at.video.write_bytes(barcode_video(tuple(index for index in at.shown if index != at.index)))


def leave_a_gap(at):
    kept = tuple(index for index in at.shown if index != at.index + 1)
    at.video.write_bytes(timed_video(kept, tuple((index - kept[0]) / 10 for index in kept)))


def lose_the_end(at):
    at.video.write_bytes(barcode_video(at.shown[: -1 - at.frame // 2]))


def cut_the_file(at):
    at.video.write_bytes(barcode_video(at.shown, g=2 + at.frame)[: -20 - 30 * at.frame])


def garble_the_file(at):
    data = barcode_video(at.shown)
    at.video.write_bytes(data[:-300] + b"\xff" * 200 + data[-100:])


def delete_the_video(at):
    at.video.unlink(missing_ok=True)


def delete_the_camera(at):
    for video in at.root.glob(f"videos/**/{FRONT}/**/*.mp4"):
        video.unlink()


def turn_the_camera(at):
    turns = 1 + at.frame % 3
    at.video.write_bytes(video_edits.with_rotation(drawn_video(at.shown, turns=turns), 90 * turns))


def enlarge_the_video(at):
    at.video.write_bytes(drawn_video(at.shown, size=(192, 128)))


def change_size_midway(at):
    video_edits.change_size_midway(at.video, at.shown)


def halve_the_rate(at):
    at.video.write_bytes(barcode_video(at.shown[::2], fps=5))


def misstate_the_rate(at):
    at.video.write_bytes(barcode_video(at.shown, fps=30 if at.frame % 2 else 5))


def delay_the_timestamps(at):
    edit_column(at.rows, "timestamp", lambda time, row: time + 0.1 * (row["episode_index"] == at.episode))


def drop_a_row(at):
    edits.edit_table(at.rows, lambda table: table.filter([index != at.index for index in table["index"].to_pylist()]))


def swap_file_names(at):
    other = (at.episode + 1) % 4
    if all(episode_video(at.root, episode).exists() for episode in (at.episode, other)):
        video_edits.swap_episode_files(at.root, at.episode, other)


def move_one_clip(at):
    edits.shift(at.root, (0.1, -0.1, 2, 100)[at.frame % 4], [max(at.episode, 1)])


def move_the_later_clips(at):
    edits.shift(at.root, (0.1, -0.1, 1)[at.frame % 3], range(max(at.episode, 1), 4))


def end_clips_early(at):
    video_edits.end_clips_at_their_last_frames(at.root)


def store(at, value):
    edit_column(at.rows, FRONT, lambda picture, row: value if row["index"] == at.index % 101 else picture)


def enlarge_a_picture(at):
    store(at, {"bytes": picture_bytes(draw_barcode(at.index % 101, (192, 128)))})


def cut_a_picture(at):
    whole = picture_bytes(draw_barcode(at.index % 101))
    store(at, {"bytes": whole[: len(whole) * at.frame // 30]})


def name_a_missing_file(at):
    store(at, {"path": ("images/none.png", "../0.png", None)[at.frame % 3]})


def move_pictures_out(at):
    video_edits.move_pictures_out(at.root, moved=range(at.index))


OF_ANY_VIDEO = [
    *(lose_a_frame, leave_a_gap, lose_the_end, cut_the_file, garble_the_file, delete_the_video, delete_the_camera),
    *(turn_the_camera, enlarge_the_video, change_size_midway, halve_the_rate, misstate_the_rate),
    *(delay_the_timestamps, drop_a_row),
]
MUTATIONS = {
    "a video for each episode": [*OF_ANY_VIDEO, swap_file_names],
    "shared videos": [*OF_ANY_VIDEO, move_one_clip, move_the_later_clips, end_clips_early],
    "stored pictures": [move_pictures_out, enlarge_a_picture, cut_a_picture, name_a_missing_file],
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    v2 = shutil.copytree(DATASETS / "declared_types", tmp_path_factory.mktemp("v2") / "source")
    edits.to_v2(v2, "v2.1")
    return dict(zip(MUTATIONS, [v2, DATASETS / "declared_types", DATASETS / "embedded_images"]))


def advised(message, report, options):
    """Each option that the message names and that was not yet tried, as words to add."""
    bad = {problem["episode"] for problem in report["problems"]}
    others = ",".join(str(episode) for episode in range(report.get("episodes", 0)) if episode not in bad)
    ways_out = []
    for advice in sorted(set(ADVICE.findall(message))):
        words = advice.split()
        if words[0] not in options and (advice != "--episodes" or others):
            ways_out.append([*words, others] if advice == "--episodes" else words)
    return ways_out


def assert_pictures_are_their_rows(out, is_slower):
    built = samples(out)
    assert built
    for suffix in [suffix for suffix in built[0] if suffix.endswith(".jpg")]:
        pictures = [pixels(sample[suffix]) for sample in built]
        assert len({picture.shape for picture in pictures}) == 1
        for sample, picture in zip(built, pictures):
            index = sample["json"]["index"]
            shown = barcode(picture)
            # A camera at half the rate lends a neighbour's picture, which must be of the same episode.
            neighbours = indices_of(sample["json"]["episode_index"]) if is_slower else ()
            assert shown == index or (abs(shown - index) == 1 and shown in neighbours)


@pytest.mark.slow
@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("layout", MUTATIONS)
@settings(max_examples=EXAMPLES, phases=[Phase.generate])  # shrinking would take minutes
@given(st.data())
def test_check_foretells_the_build_and_advice_is_safe(originals, tmp_path_factory, layout, data):
    folder = tmp_path_factory.mktemp("mutant")
    root = shutil.copytree(originals[layout], folder / "source")
    chosen = data.draw(st.lists(st.sampled_from(MUTATIONS[layout]), min_size=1, max_size=3, unique=True))
    # The slower video is a tenth of a second too long, which hides a clip that is moved as far.
    assume(halve_the_rate not in chosen or not {move_one_clip, move_the_later_clips} & set(chosen))
    for mutation in sorted(chosen, key=MUTATIONS[layout].index):
        mutation(Target(root, data.draw(st.integers(0, 3)), data.draw(st.integers(0, 29))))

    options = ["--recipe", "subtask"]
    for step in range(MOST_STEPS):
        report = check(root, "--deep", *options)
        out = folder / f"out-{step}"
        ran = attempt(root, out, *options)
        assert report["ok"] == (ran.status == 0), (report["problems"], ran.err)
        if ran.status == 0:
            event("built with " + " ".join(word for word in options[2:] if word.startswith("--")))
            assert_pictures_are_their_rows(out, is_slower=halve_the_rate in chosen and "nearest" in options)
            break
        assert ran.err.startswith("robobake: ")
        assert not (out / "manifest.json").exists()
        ways_out = advised(ran.err, report, options)
        if not ways_out:
            break
        options += data.draw(st.sampled_from(ways_out))
    shutil.rmtree(folder)
