"""Which frames `--keep` and `--stride` leave."""

import json

import numpy as np
import pytest

from tests.support import FRONT, barcode, expected, pixels, records, rendered, rows_of, samples

NAME = "annotated_video"


def test_keep(clean):
    matched = [record for record in records(clean(NAME)) if not record["fallback"]]
    assert records(clean(NAME, "--keep", "matched", "--no-images")) == matched

    with_targets = [record for record in matched if record["target_message_indices"]]
    out = clean(NAME, "--keep", "targets")
    assert records(out) == with_targets
    for sample in samples(out):
        assert barcode(pixels(sample[f"{FRONT}.jpg"])) == sample["json"]["index"]


def started(frame):
    """The persistent rows that have begun by this frame."""
    rows = [row for row in frame["language_persistent"] or () if row]
    return {json.dumps(row) for row in rows if np.float32(row["timestamp"]) <= frame["timestamp"]}


@pytest.mark.parametrize("name", [NAME, "edge_cases"])
def test_stride_keeps_the_frames_on_which_something_happens(name, clean):
    frames = rows_of(name)
    wanted = set()
    for before, frame in zip([frames[0], *frames], frames):
        on_stride = frame["frame_index"] % 10 == 0
        has_event = any(frame["language_events"] or ())
        starts_a_row = started(frame) - started(before)
        if on_stride or has_event or starts_a_row:
            wanted.add(frame["index"])

    out = clean(name, "--stride", "10", "--no-images")
    assert rendered(out) == [record for record in expected(name) if record["index"] in wanted]
