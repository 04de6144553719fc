"""Drawing the demo's table, cube, bowl and gripper.

Places and lengths are fractions of the front camera's picture, from its top left corner.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

TABLE_TOP = 0.78
CUBE_HALF_HEIGHT = 0.05
_CUBE_HALF_WIDTH = CUBE_HALF_HEIGHT * 0.75  # which looks square in a picture of 4:3

_BOWL_HALF_WIDTH = 0.11
_BOWL_OVAL_TOP = TABLE_TOP - 0.18  # the bowl is the lower half of an oval
_BOWL_OVAL_BOTTOM = TABLE_TOP + 0.02

_ARM_HALF_WIDTH = 0.015
_FINGER_WIDTH = 0.015
_FINGER_TRAVEL = 0.03  # from closed to open
# Heights above the point that the gripper holds.
_ARM_END = 0.09
_PALM_TOP = 0.1
_PALM_BOTTOM = 0.07
_FINGERTIP = -0.02

# Beyond the edges of every view.
_FAR_BEFORE = -1
_FAR_AFTER = 2

_WALL_COLOUR = "#dfe6ee"
_TABLE_COLOUR = "#b98d5e"
_BOWL_COLOUR = "#3f74c9"
_ARM_COLOUR = "#7c8591"
_HAND_COLOUR = "#3c434d"


class Box(NamedTuple):
    """A rectangle, by its edges."""

    left: float
    top: float
    right: float
    bottom: float


class Gripper(NamedTuple):
    """The robot's state: the point between its fingers, and how far apart they are."""

    x: float
    y: float
    opening: float  # 0 is closed on the cube, and 1 is open


class View(NamedTuple):
    """What a camera sees: the point in the middle of its picture, and the share of the front view that it spans."""

    x: float
    y: float
    span: float


def cube_box(x: float, y: float) -> Box:
    """The edges of a cube whose centre is at a point."""
    return Box(x - _CUBE_HALF_WIDTH, y - CUBE_HALF_HEIGHT, x + _CUBE_HALF_WIDTH, y + CUBE_HALF_HEIGHT)


def draw_scene(
    size: tuple[int, int], view: View, gripper: Gripper, cube: Box, cube_colour: str, bowl_x: float
) -> NDArray[np.uint8]:
    """One RGB picture. The bowl is drawn over the cube, so that the cube can sink into it."""
    canvas = _Canvas(size, view)
    canvas.rectangle(Box(_FAR_BEFORE, TABLE_TOP, _FAR_AFTER, _FAR_AFTER), _TABLE_COLOUR)
    canvas.rectangle(cube, cube_colour)
    bowl = Box(bowl_x - _BOWL_HALF_WIDTH, _BOWL_OVAL_TOP, bowl_x + _BOWL_HALF_WIDTH, _BOWL_OVAL_BOTTOM)
    canvas.lower_half_oval(bowl, _BOWL_COLOUR)
    _draw_gripper(canvas, gripper)
    return np.asarray(canvas.image)


class _Canvas:
    """A camera's picture, on which shapes are placed in the scene's coordinates."""

    def __init__(self, size: tuple[int, int], view: View) -> None:
        self.image = Image.new("RGB", size, _WALL_COLOUR)
        self._pen = ImageDraw.Draw(self.image)
        self._view = view

    def rectangle(self, box: Box, colour: str) -> None:
        self._pen.rectangle(self._in_pixels(box), colour)

    def lower_half_oval(self, box: Box, colour: str) -> None:
        self._pen.pieslice(self._in_pixels(box), start=0, end=180, fill=colour)

    def _in_pixels(self, box: Box) -> Box:
        return Box(self._column(box.left), self._row(box.top), self._column(box.right), self._row(box.bottom))

    def _column(self, x: float) -> float:
        return ((x - self._view.x) / self._view.span + 0.5) * self.image.width

    def _row(self, y: float) -> float:
        return ((y - self._view.y) / self._view.span + 0.5) * self.image.height


def _draw_gripper(canvas: _Canvas, gripper: Gripper) -> None:
    x, y, opening = gripper
    half_gap = _CUBE_HALF_WIDTH + _FINGER_TRAVEL * opening
    left_finger = x - half_gap - _FINGER_WIDTH
    right_finger = x + half_gap
    arm = Box(x - _ARM_HALF_WIDTH, _FAR_BEFORE, x + _ARM_HALF_WIDTH, y - _ARM_END)
    palm = Box(left_finger, y - _PALM_TOP, right_finger + _FINGER_WIDTH, y - _PALM_BOTTOM)
    canvas.rectangle(arm, _ARM_COLOUR)
    canvas.rectangle(palm, _HAND_COLOUR)
    for left in (left_finger, right_finger):
        finger = Box(left, y - _PALM_TOP, left + _FINGER_WIDTH, y - _FINGERTIP)
        canvas.rectangle(finger, _HAND_COLOUR)
