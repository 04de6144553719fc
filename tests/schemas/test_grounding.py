"""Finding points and boxes in VQA answers."""

import pytest

from robobake.schemas.grounding import marks_in


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"label": "cube", "point": [3, 4]}', [("cube", (3, 4))]),
        ('{"detections": [{"label": "a", "bbox_format": "xywh", "bbox": [1, 2, 3, 4]}]}', [("a", (1, 2, 4, 6))]),
        ('{"point_2d": [30, 40], "label": "cube"}', [("cube", (30, 40))]),
        ('[{"bbox_2d": [1, 2, 3, 4], "label": "a"}, {"point_2d": [5, 6]}]', [("a", (1, 2, 3, 4)), ("", (5, 6))]),
        ('```json\n[{"bbox_2d": [1, 2, 3, 4]}]\n```', [("", (1, 2, 3, 4))]),
        ("[[1, 2, 3, 4], [5, 6, 7, 8]]", [("", (1, 2, 3, 4)), ("", (5, 6, 7, 8))]),
        ('{"label": "a", "points": [[1, 2], [3, 4]]}', [("a", (1, 2)), ("a", (3, 4))]),
        ('{"objects": [{"boxes": [[1, 2, 3, 4]]}]}', [("", (1, 2, 3, 4))]),
        ('{"point": {"x": 7, "y": 8}}', [("", (7, 8))]),
        ('{"box": {"x1": 1, "y1": 2, "x2": 3, "y2": 4}}', [("", (1, 2, 3, 4))]),
        ('{"box_2d": [1, 2, 3, 4]}', [("", (2, 1, 4, 3))]),
        ('{"label": "cube", "count": 3}', []),
        ('{"counts": [3, 4]}', []),
        ('{"point": [1, 2, 3]}', []),
        ('{"point": {"x": 1, "y": 2, "z": 3}}', []),
        ("[true, false]", []),
        ("Yes, there are 2.", []),
        ("7", []),
        pytest.param("[" * 100_000, [], id="deep"),
        pytest.param(f"[1, {'9' * 400}]", [], id="huge"),
        (None, []),
    ],
)
def test_marks_are_found_in_the_shapes_that_models_write(answer, expected):
    assert [(mark.label, mark.coordinates) for mark in marks_in(answer)] == expected
