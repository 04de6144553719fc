"""The demo's second robot, which is unlike the first in every way that a mixture must bridge.

An arm with two joints pushes a puck to a goal, seen from above. Places are fractions of the picture.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from robobake.jobs.demo.recording import Annotation, Rig, Take

_SIDE = 192
RIG = Rig(("observation.images.overhead",), size=(_SIDE, _SIDE), fps=10, robot_type="robobake-demo-pusher")

_SUBTASKS = ("move behind the puck", "push the puck to the goal", "pull back")
_FRAMES_OF_A_SUBTASK = 15
_FRAMES = len(_SUBTASKS) * _FRAMES_OF_A_SUBTASK

_SHOULDER = np.array([0.5, 0.92])
_HOME = np.array([0.4, 0.65])
_LINK = 0.42
_PUCK_CORNERS = ((0.3, 0.35), (0.4, 0.5))  # of the area where it may start
_GOAL_CORNERS = ((0.65, 0.25), (0.8, 0.45))
_PUCK_RADIUS = 0.05
_GOAL_RADIUS = 0.08
_JOINT_RADIUS = 0.035

_TABLE_COLOUR = "#e9e4d8"
_GOAL_COLOUR = "#a6d8b0"
_PUCK_COLOUR = "#2f6fdb"
_ARM_COLOUR = "#e07b2a"
_JOINT_COLOUR = "#3c434d"

_Points = NDArray[np.float64]  # x and y, along the last axis


def stage(number: int) -> Take:
    """An episode to record. Its number decides where the puck and the goal are."""
    random = np.random.default_rng(number)
    puck = random.uniform(*_PUCK_CORNERS)
    goal = random.uniform(*_GOAL_CORNERS)
    lead = (goal - puck) / np.linalg.norm(goal - puck) * (_PUCK_RADIUS + _JOINT_RADIUS)  # from the tip to the puck
    tips = _path([_HOME, puck - lead, goal - lead, _HOME])
    pucks = _path([puck, puck, goal, goal])
    angles = _joint_angles(tips)
    speeds = np.gradient(angles, axis=0) * RIG.fps
    states = np.hstack([angles, speeds, tips])
    return Take(
        task="Push the puck to the goal",
        arrays={"observation.state": states[:-1].astype(np.float32), "action": angles[1:].astype(np.float32)},
        persistent=[
            Annotation(role="assistant", content=text, style="subtask", timestamp=step * _FRAMES_OF_A_SUBTASK / RIG.fps)
            for step, text in enumerate(_SUBTASKS)
        ],
        events={},
        picture=lambda camera, frame: _draw(angles[frame, 0], tips[frame], pucks[frame], goal),
    )


def _path(waypoints: list[_Points]) -> _Points:
    """A place for each frame, and one more for the last action. Each subtask leads to the next waypoint."""
    arrivals = np.arange(len(waypoints)) * _FRAMES_OF_A_SUBTASK
    return np.stack([np.interp(np.arange(_FRAMES + 1), arrivals, values) for values in zip(*waypoints)], axis=1)


def _joint_angles(tips: _Points) -> NDArray[np.float64]:
    """The shoulder's and the elbow's, in radians. The two links and the reach make an isosceles triangle."""
    across, down = (tips - _SHOULDER).T
    base_angle = np.arccos(np.hypot(across, down) / (2 * _LINK))
    return np.stack([np.arctan2(down, across) - base_angle, 2 * base_angle], axis=1)


def _draw(shoulder_angle: float, tip: _Points, puck: _Points, goal: _Points) -> NDArray[np.uint8]:
    image = Image.new("RGB", RIG.size, _TABLE_COLOUR)
    pen = ImageDraw.Draw(image)

    def disc(centre: _Points, radius: float, colour: str) -> None:
        corners = np.concatenate([centre - radius, centre + radius]) * _SIDE
        pen.ellipse(corners.tolist(), colour)

    elbow = _SHOULDER + _LINK * np.array([np.cos(shoulder_angle), np.sin(shoulder_angle)])
    joints = np.array([_SHOULDER, elbow, tip])
    disc(goal, _GOAL_RADIUS, _GOAL_COLOUR)
    disc(puck, _PUCK_RADIUS, _PUCK_COLOUR)
    pen.line((joints * _SIDE).ravel().tolist(), _ARM_COLOUR, width=round(_JOINT_RADIUS * _SIDE))
    for joint in joints:
        disc(joint, _JOINT_RADIUS, _JOINT_COLOUR)
    return np.asarray(image)
