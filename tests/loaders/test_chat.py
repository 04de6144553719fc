import msgspec
import pytest

from robobake.loaders.chat import ChatLayout
from robobake.loaders.reader import BuildReader
from robobake.schemas.errors import RobobakeError
from robobake.schemas.sample import SampleJson
from tests.support import FRONT, WRIST, records

IMAGE = {"type": "image"}


def conversation(out, branch):
    record = next(record for record in records(out) if record["branch"] == branch)
    return msgspec.convert(record, SampleJson)


def shown(out, branch, cameras=None):
    layout = ChatLayout(BuildReader.at(out).manifest(), cameras)
    return [member.suffix for member in layout.place_pictures(conversation(out, branch))]


def test_a_camera_with_a_window_shows_the_frame_of_the_sample(clean):
    out = clean("annotated_video", "--episodes", "0,1", "--window", "front=-2:2")
    assert shown(out, "high_level_subtask") == [f"{FRONT}_t0.jpg", f"{WRIST}.jpg"]


def test_a_window_without_that_frame_is_refused_wherever_its_camera_would_be_shown(clean):
    out = clean("annotated_video", "--episodes", "0,1", "--window", "front=-2:0")
    for branch, cameras in (("high_level_subtask", None), ("ask_vqa_top", ["wrist"])):
        with pytest.raises(RobobakeError, match=f"The window of {FRONT} lacks the offset 0"):
            shown(out, branch, cameras)
    assert shown(out, "high_level_subtask", ["wrist"]) == [f"{WRIST}.jpg"]
    assert shown(out, "ask_vqa_wrist") == [f"{WRIST}.jpg"]


@pytest.mark.parametrize("role", ["user", "system"])
def test_pictures_go_before_an_opening_turn_that_is_a_target(clean, role):
    out = clean("annotated_video")
    opening = {"messages": [{"role": role, "content": "go"}], "message_streams": ["high_level"]}
    fields = msgspec.convert(records(out)[0] | opening | {"target_message_indices": [0]}, SampleJson)
    ChatLayout(BuildReader.at(out).manifest(), None).place_pictures(fields)
    assert fields.messages == [
        {"role": "user", "content": [IMAGE, IMAGE]},
        {"role": role, "content": [{"type": "text", "text": "go"}]},
    ]
    assert fields.target_message_indices == [1]
