"""The demo's story: a gripper puts a cube in a bowl, seen by two cameras and annotated in every common style."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from robobake.jobs.demo.recording import Rig, Take

FRONT, WRIST = "observation.images.front", "observation.images.wrist"
RIG = Rig((FRONT, WRIST), size=(320, 240), fps=15, robot_type="robobake-demo")

_COLOURS = {"red": "#d9453b", "green": "#3aa35a", "yellow": "#e8b923", "purple": "#8a55c9"}
_TABLE, _CUBE = 0.78, 0.05  # the table's height and half a cube's width, as fractions of the front view
_WRIST_VIEW = 0.5  # the share of the front view that the wrist camera sees


def stage(number: int, frames: int = 90) -> Take:
    random = np.random.default_rng(number)
    colour = list(_COLOURS)[number % len(_COLOURS)]
    thing, start, bowl = f"the {colour} cube", random.uniform(0.15, 0.4), random.uniform(0.62, 0.82)
    steps = [
        f"reach for {thing}",
        f"lift {thing}",
        "carry it to the bowl",
        "lower it into the bowl",
        "let go and move away",
    ]
    starts = np.linspace(0, frames, len(steps) + 1).round().astype(int).tolist()
    rest = _TABLE - _CUBE
    waypoints = [
        (0.5, 0.2, 1),
        (start, rest, 0),
        (start, 0.35, 0),
        (bowl, 0.35, 0),
        (bowl, rest - 0.03, 0),
        (bowl, 0.25, 1),
    ]
    path = np.stack([np.interp(np.arange(frames + 1), starts, axis) for axis in zip(*waypoints)], 1).astype(np.float32)
    cube = path[np.arange(frames).clip(starts[1], starts[4]), :2]

    def lasting(style: str, frame: int, content: str, role: str = "assistant") -> dict[str, Any]:
        return {"role": role, "content": content, "style": style, "timestamp": frame / RIG.fps}

    persistent = [lasting("task_aug", 0, text, "user") for text in (f"Move {thing} to the bowl", f"Tidy {thing} away")]
    for done, (step, frame) in enumerate(zip(steps, starts)):
        persistent.append(lasting("subtask", frame, step))
        if done:
            persistent.append(lasting("memory", frame, f"Done so far: {'; '.join(steps[:done])}."))

    events = {
        0: [_say("On it.")],
        starts[2] + 3: [
            {"role": "user", "content": "Gently, please!", "style": "interjection"},
            _say("I'll slow down."),
        ],
    }
    for frame in range(7, frames, 15):
        x, y = cube[frame].tolist()
        box = [round(it, 3) for it in (x - _CUBE * 0.75, y - _CUBE, x + _CUBE * 0.75, y + _CUBE)]
        answer = {"detections": [{"label": f"{colour} cube", "bbox_format": "xyxy", "bbox": box}]}
        events.setdefault(frame, []).extend(_ask(FRONT, f"Where is {thing}?", answer))
    for frame in range(starts[1] - 3, starts[4], 15):
        point = [round(it, 3) for it in ((cube[frame] - path[frame, :2]) / _WRIST_VIEW + 0.5).clip(0, 1).tolist()]
        answer = {"label": f"{colour} cube", "point_format": "xy", "point": point}  # type: ignore[dict-item]
        events.setdefault(frame, []).extend(_ask(WRIST, f"Point to {thing}.", answer))

    def picture(camera: str, frame: int) -> NDArray[np.uint8]:
        centre, span = ((0.5, 0.5), 1.0) if camera == FRONT else (path[frame, :2].tolist(), _WRIST_VIEW)
        return _draw(centre, span, path[frame].tolist(), cube[frame].tolist(), bowl, _COLOURS[colour])

    arrays = {"observation.state": path[:-1], "action": path[1:]}
    return Take(f"Put {thing} in the bowl", arrays, persistent, events, picture)


def _say(text: str) -> dict[str, Any]:
    call = {"type": "function", "function": {"name": "say", "arguments": {"text": text}}}
    return {"role": "assistant", "tool_calls": [json.dumps(call)]}


def _ask(camera: str, question: str, answer: object) -> list[dict[str, Any]]:
    turns = {"user": question, "assistant": json.dumps(answer)}
    return [{"role": role, "content": content, "style": "vqa", "camera": camera} for role, content in turns.items()]


def _draw(
    centre: Any, span: float, gripper: list[float], cube: list[float], bowl: float, colour: str
) -> NDArray[np.uint8]:
    image = Image.new("RGB", RIG.size, "#dfe6ee")
    draw = ImageDraw.Draw(image)

    def box(*edges: float) -> list[float]:
        return [((edge - centre[axis % 2]) / span + 0.5) * RIG.size[axis % 2] for axis, edge in enumerate(edges)]

    (x, y, opening), width = gripper, _CUBE * 0.75
    draw.rectangle(box(-1, _TABLE, 2, 2), "#b98d5e")
    draw.rectangle(box(cube[0] - width, cube[1] - _CUBE, cube[0] + width, cube[1] + _CUBE), colour)
    draw.pieslice(box(bowl - 0.11, _TABLE - 0.18, bowl + 0.11, _TABLE + 0.02), 0, 180, "#3f74c9")
    reach = width + 0.03 * opening
    draw.rectangle(box(x - 0.015, -1, x + 0.015, y - 0.09), "#7c8591")
    draw.rectangle(box(x - reach - 0.015, y - 0.1, x + reach + 0.015, y - 0.07), "#3c434d")
    for left in (x - reach - 0.015, x + reach):
        draw.rectangle(box(left, y - 0.1, left + 0.015, y + 0.02), "#3c434d")
    return np.asarray(image)
