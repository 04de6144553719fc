"""The demo's story: a gripper puts a cube in a bowl, seen by two cameras and annotated in every common style."""

import json
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from robobake.jobs.demo.drawing import CUBE_HALF_HEIGHT, TABLE_TOP, Gripper, View, cube_box, draw_scene
from robobake.jobs.demo.recording import Annotation, Rig, Take

FRONT = "observation.images.front"
WRIST = "observation.images.wrist"
RIG = Rig((FRONT, WRIST), size=(320, 240), fps=15, robot_type="robobake-demo")

_COLOURS = {"red": "#d9453b", "green": "#3aa35a", "yellow": "#e8b923", "purple": "#8a55c9"}

# Places and lengths are fractions of the front view, from its top left corner.
_FRONT_VIEW = View(x=0.5, y=0.5, span=1.0)
_WRIST_SPAN = 0.5
_CUBE_X_RANGE = (0.15, 0.4)
_BOWL_X_RANGE = (0.62, 0.82)
_HOME = Gripper(x=0.5, y=0.2, opening=1)
_ON_TABLE_Y = TABLE_TOP - CUBE_HALF_HEIGHT
_IN_BOWL_Y = _ON_TABLE_Y - 0.03
_CARRYING_Y = 0.35
_WITHDRAWN_Y = 0.25

# In frames.
_FIRST_FRONT_QUESTION = 7
_FIRST_WRIST_QUESTION_LEAD = 3  # before the cube is lifted
_BETWEEN_QUESTIONS = 15
_INTERJECTION_DELAY = 3  # after the carrying starts

_ANSWER_DECIMALS = 3


class _Schedule(NamedTuple):
    """The frame on which each subtask starts, and then the episode's length."""

    reach: int
    lift: int
    carry: int
    lower: int
    let_go: int
    end: int


class _Story(Struct, frozen=True):
    """What happens in one episode."""

    colour: str
    bowl_x: float
    schedule: _Schedule
    gripper_path: NDArray[np.float32]  # x, y and opening on each frame, and on one more for the last action
    cube_path: NDArray[np.float32]  # x and y on each frame

    @property
    def cube_name(self) -> str:
        return f"{self.colour} cube"

    def picture(self, camera: str, frame: int) -> NDArray[np.uint8]:
        gripper = Gripper(*self.gripper_path[frame].tolist())
        cube = cube_box(*self.cube_path[frame].tolist())
        view = _FRONT_VIEW if camera == FRONT else View(gripper.x, gripper.y, _WRIST_SPAN)
        return draw_scene(RIG.size, view, gripper, cube, _COLOURS[self.colour], self.bowl_x)


def stage(number: int, frames: int = 90) -> Take:
    """An episode to record. Its number decides the cube's colour, and where the cube and the bowl stand."""
    story = _make_story(number, frames)
    return Take(
        task=f"Put the {story.cube_name} in the bowl",
        arrays={"observation.state": story.gripper_path[:-1], "action": story.gripper_path[1:]},
        persistent=_persistent_rows(story),
        events=_events(story),
        picture=story.picture,
    )


def _make_story(number: int, frames: int) -> _Story:
    random = np.random.default_rng(number)
    cube_x = random.uniform(*_CUBE_X_RANGE)
    bowl_x = random.uniform(*_BOWL_X_RANGE)
    colour = list(_COLOURS)[number % len(_COLOURS)]
    even_steps = np.linspace(0, frames, len(_Schedule._fields))
    schedule = _Schedule(*even_steps.round().astype(int).tolist())
    gripper_path = _gripper_path(schedule, cube_x, bowl_x)
    # The cube moves with the gripper from the lift until it is let go, and lies still before and after.
    held_frames = np.arange(frames).clip(schedule.lift, schedule.let_go)
    return _Story(colour, bowl_x, schedule, gripper_path, cube_path=gripper_path[held_frames, :2])


def _gripper_path(schedule: _Schedule, cube_x: float, bowl_x: float) -> NDArray[np.float32]:
    """Straight lines through a waypoint for each frame of the schedule."""
    waypoints = [
        _HOME,
        Gripper(cube_x, _ON_TABLE_Y, opening=0),
        Gripper(cube_x, _CARRYING_Y, opening=0),
        Gripper(bowl_x, _CARRYING_Y, opening=0),
        Gripper(bowl_x, _IN_BOWL_Y, opening=0),
        Gripper(bowl_x, _WITHDRAWN_Y, opening=1),
    ]
    frames = np.arange(schedule.end + 1)
    columns = [np.interp(frames, schedule, values) for values in zip(*waypoints)]
    return np.stack(columns, axis=1).astype(np.float32)


def _persistent_rows(story: _Story) -> list[Annotation]:
    """Two rephrasings of the task, then each subtask with a memory of those before it."""
    cube = f"the {story.cube_name}"
    rows = [
        _persistent_row("task_aug", 0, f"Move {cube} to the bowl", role="user"),
        _persistent_row("task_aug", 0, f"Tidy {cube} away", role="user"),
    ]
    subtasks = [
        f"reach for {cube}",
        f"lift {cube}",
        "carry it to the bowl",
        "lower it into the bowl",
        "let go and move away",
    ]
    done: list[str] = []
    for subtask, frame in zip(subtasks, story.schedule):
        rows.append(_persistent_row("subtask", frame, subtask))
        if done:
            rows.append(_persistent_row("memory", frame, f"Done so far: {'; '.join(done)}."))
        done.append(subtask)
    return rows


def _persistent_row(style: str, frame: int, content: str, role: str = "assistant") -> Annotation:
    return Annotation(role=role, content=content, style=style, timestamp=frame / RIG.fps)


def _events(story: _Story) -> dict[int, list[Annotation]]:
    """Speech, an interjection, and questions about each camera's picture, by frame."""
    schedule = story.schedule
    events: defaultdict[int, list[Annotation]] = defaultdict(list)
    events[schedule.reach].append(_speech("On it."))
    interjection = Annotation(role="user", content="Gently, please!", style="interjection")
    events[schedule.carry + _INTERJECTION_DELAY] += [interjection, _speech("I'll slow down.")]
    for frame in range(_FIRST_FRONT_QUESTION, schedule.end, _BETWEEN_QUESTIONS):
        events[frame] += _box_question(story, frame)
    for frame in range(schedule.lift - _FIRST_WRIST_QUESTION_LEAD, schedule.let_go, _BETWEEN_QUESTIONS):
        events[frame] += _point_question(story, frame)
    return dict(events)


def _speech(text: str) -> Annotation:
    call = {"type": "function", "function": {"name": "say", "arguments": {"text": text}}}
    return Annotation(role="assistant", tool_calls=[json.dumps(call)])


def _box_question(story: _Story, frame: int) -> list[Annotation]:
    cube = cube_box(*story.cube_path[frame].tolist())
    box = [round(edge, _ANSWER_DECIMALS) for edge in cube]
    detection = {"label": story.cube_name, "bbox_format": "xyxy", "bbox": box}
    return _vqa(FRONT, f"Where is the {story.cube_name}?", {"detections": [detection]})


def _point_question(story: _Story, frame: int) -> list[Annotation]:
    from_gripper = story.cube_path[frame] - story.gripper_path[frame, :2]
    in_picture = (from_gripper / _WRIST_SPAN + 0.5).clip(0, 1)  # the gripper is in the middle
    point = [round(coordinate, _ANSWER_DECIMALS) for coordinate in in_picture.tolist()]
    answer = {"label": story.cube_name, "point_format": "xy", "point": point}
    return _vqa(WRIST, f"Point to the {story.cube_name}.", answer)


def _vqa(camera: str, question: str, answer: object) -> list[Annotation]:
    return [
        Annotation(role="user", content=question, style="vqa", camera=camera),
        Annotation(role="assistant", content=json.dumps(answer), style="vqa", camera=camera),
    ]
