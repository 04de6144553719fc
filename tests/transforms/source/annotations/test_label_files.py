"""`--annotations`: what a label file means, and the ways in which it may be written."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from robobake.transforms.source.annotations import label_files
from robobake.transforms.source.annotations.label_numbers import Times, whole_number
from tests.edits import edit_column, edit_feature
from tests.support import DATASETS, FRONT, WRIST, refused
from tests.transforms.source.annotations.support import active, as_spans, episodes_of, notes, rephrasings

# It has stored annotations, two cameras, and episodes of 38, 24 and 39 frames at 10 fps.
DATASET = DATASETS / "embedded_images"
DATA = "data/chunk-000/file-000.parquet"
OBJECTS = [
    {"episode": 0, "start": 0.5, "end": 1.2, "text": "reach, café"},
    {"episode": 0, "start": 2, "end": None, "text": "lift"},
]


def labelled(*paths, root=DATASET, **settings):
    return episodes_of(root, annotations=tuple(map(str, paths)), **settings)


def events_from(episode, origin="labels.csv"):
    return [(frame, row) for frame, rows in enumerate(episode.frames.events) for row in rows if row.origin == origin]


def parquet_bytes(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'episode,start,end,text\n0,0.5,1.2,"reach, café"\n0,2,,lift'),
        ("a.csv", "\ufeffEPISODE;Start (s);End [s];Text\r\n0;0,5;1,2;reach, café\r\n;;;\r\n\r\n0;2;NA;lift\r\n"),
        (
            "a.tsv",
            "Labels of Monday\n\nepisode_index\tstart\tend\ttext\twho\n"
            "0.0\t0:00.5\t0:01.2\treach, café\tme\n0\t0:02\t\tlift\n",
        ),
        (
            "a.txt",
            "sep=|\ntext | Start Frame | end_frame | episode|\nlift|20||0|\n reach,\xa0cafe\u0301 |5|1.2E+01|0|\n",
        ),
        (
            "a.csv",
            'episode,start,end,style,text\r0,"0,5",1.2 s,Subtask,"reach, café"\r'
            "episode,start,end,style,text\r0,2,,,lift",
        ),
        ("a.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
        ("a.parquet", parquet_bytes(OBJECTS)),
    ],
    ids=["plain", "european", "titled", "frames", "joined", "jsonl", "parquet"],
)
def test_every_way_of_saving_gives_the_same_spans(name, content, labels):
    episode = labelled(labels(content, name))[0]
    assert as_spans(active(episode)) == [(5, 12, "reach, café"), (20, 38, "lift")]
    assert {row.origin for row in episode.frames.persistent[0] if row.style == "subtask"} == {name}


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        (["0,,1,a", "0,1,,b", "0,3,,c"], [(0, 10, "a"), (10, 30, "b"), (30, 38, "c")]),
        (["0,1,3,late", "0,0,2,early"], [(0, 10, "early"), (10, 30, "late")]),
        (["0,0,3,outer", "0,1,2,inner"], [(0, 10, "outer"), (10, 20, "inner"), (20, 30, "outer")]),
        (["0,0,,open", "0,1,2,closed"], [(0, 10, "open"), (10, 20, "closed")]),
        (["0,0,2,first", "0,0,1,second"], [(0, 10, "second"), (10, 20, "first")]),
        (["0,0.25,3.8,between frames"], [(3, 38, "between frames")]),
    ],
)
def test_starts_ends_and_overlaps(rows, spans, labels):
    assert as_spans(active(labelled(labels("\n".join(["episode,start,end,text", *rows])))[0])) == spans


def test_seconds_count_from_the_first_frame(form, labels):
    root = form("scores")
    edit_column(root / DATA, "timestamp", lambda time, _: time + 100)
    episode = labelled(labels("episode,start,end,text\n1,0.3,0.7,a"), root=root)[1]
    assert as_spans(active(episode)) == [(3, 7, "a")]


def test_each_style_becomes_its_rows(labels):
    path = labels(
        "episode,start,end,style,camera,question,role,text\n"
        "1,,,task,,,,Tidy up\n"
        "1,,,task_aug,,,,Clean\n"
        "1,,,task_aug,,,,Clear\n"
        "1,1,,plan,,,system,First this\n"
        "1,0.64,,vqa,wrist,Closed?,,Yes.\n"
        "1,0.66,,interjection,,,,Stop\n"
        "1,0.66,,speech,,,,Stopping\n"
    )
    episode = labelled(path)[1]
    assert set(episode.tasks) == {"Tidy up"}
    assert rephrasings(episode) == [["Clean", "Clear"]] * 24
    assert [row.role for row in episode.frames.persistent[0] if row.style == "plan"] == ["system"]
    events = events_from(episode)
    assert [(frame, row.style, row.role, row.camera, row.content) for frame, row in events] == [
        (6, "vqa", "user", WRIST, "Closed?"),
        (6, "vqa", "assistant", WRIST, "Yes."),
        (7, "interjection", "user", None, "Stop"),
        (7, None, "assistant", None, None),
    ]
    (call,) = events[-1][1].tool_calls
    assert json.loads(call) == {"type": "function", "function": {"name": "say", "arguments": {"text": "Stopping"}}}


def test_a_second_event_of_a_style_and_camera_moves_to_the_next_free_frame(labels):
    rows = ["0,5,vqa,front,?,a", "0,5,vqa,front,?,b", "0,6,vqa,front,?,c", "0,5,vqa,wrist,?,d"]
    path = labels("\n".join(["episode,start_frame,style,camera,question,text", *rows]))
    answers = {row.content: (frame, row.camera) for frame, row in events_from(labelled(path)[0]) if row.role != "user"}
    assert answers == {"a": (5, FRONT), "b": (7, FRONT), "c": (6, FRONT), "d": (5, WRIST)}
    assert "1 of the labelled events moved to the next free frame" in notes(DATASET, "--annotations", path)


def test_the_only_camera_need_not_be_named(form, labels):
    root = form("scores")
    edit_feature(root, FRONT, dtype="video", shape=[8, 8, 3])
    path = labels(json.dumps({"episode": 0, "style": "vqa", "question": "Where?", "text": {"x": 0.5}}), "a.jsonl")
    frame, answer = events_from(labelled(path, root=root)[0], "a.jsonl")[1]
    assert (frame, answer.camera, answer.content) == (0, FRONT, '{"x": 0.5}')


def test_a_label_replaces_only_its_own_style_in_its_own_episode(labels):
    before = labelled()
    after = labelled(labels("episode,style,camera,question,text\n0,subtask,,,mine\n0,vqa,front,?,mine"))
    assert set(active(after[0])) == {"mine"}
    assert [row.content for rows in after[0].frames.events for row in rows if row.style == "vqa"] == ["?", "mine"]
    assert any(active(before[0], "plan"))
    assert active(after[0], "plan") == active(before[0], "plan")
    assert (after[1].frames.persistent, after[1].frames.events) == (
        before[1].frames.persistent,
        before[1].frames.events,
    )


def test_precedence_is_label_file_then_column_then_language_columns_then_form(form, labels):
    root = form("agibot_v3")
    stored = [{"role": "assistant", "style": "subtask", "content": "stored", "timestamp": 0.0}]
    edit_column(root / DATA, "language_persistent", lambda _, row: stored if row["episode_index"] < 2 else [])
    edit_column(root / DATA, "step", lambda _, row: "column" if row["episode_index"] == 0 else None)
    edit_feature(root, "step", dtype="string", shape=[1])

    def subtasks(*paths, **settings):
        return [set(active(episode)) for episode in labelled(*paths, root=root, **settings).values()]

    from_form = {"Tap the bell.", "Draw the arm back."}
    column = (("subtask", "step"),)
    assert subtasks() == [{"stored"}, {"stored"}, from_form]
    assert subtasks(language=column) == [{"column"}, {"stored"}, from_form]
    assert subtasks(labels("episode,text\n0,label"), language=column) == [{"label"}, {"stored"}, from_form]


def test_several_files_are_read_as_one(labels):
    paths = labels("episode,start,text\n0,0,a\n0,2,c"), labels("episode,start,text\n0,1,b", "more.csv")
    assert as_spans(active(labelled(*paths)[0])) == [(0, 10, "a"), (10, 20, "b"), (20, 38, "c")]


def test_what_has_no_effect_gets_a_note(labels):
    said = notes(DATASET, "--annotations", labels("episode,start,end,text,who\n0,1,2,a,me\n0,1,2,b,\n0,3.01,3.02,c,"))
    assert "Imported from labels.csv: 1 subtask row." in said
    assert "2 of the labels show on no frame" in said
    assert "labels.csv has columns that are ignored: who." in said


def test_a_style_of_ones_own_is_one_that_the_recipe_binds(labels, recipe):
    mine = recipe(
        'bindings: {x: "active_at(t, style=mood)"}\nmessages: [{role: user, content: "${x}", stream: low_level}]'
    )
    assert "1 mood row" in notes(DATASET, "--annotations", labels("episode,style,text\n0,mood,calm"), *mine)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("9,,,,,,a", "no episode 9"),
        (",,,,,,a", "no `episode`"),
        ("0.5,,,,,,a", "not a whole number"),
        ("0,,,,,,", "no `text`"),
        ("#DIV/0!,,,,,,a", "from a formula that failed"),
        ("0,#N/A,,,,,a", "from a formula that failed"),
        ("0,,,,,,a\0", "control character"),
        ("1.2E+03,,,,,,a", "may have been rounded"),
        ("0,,,subtsk,,,a", "Did you mean 'subtask'?"),
        ("0,,,vqa,frnt,?,a", "Did you mean 'front'?"),
        ("0,,,vqa,,?,a", "needs a `camera`"),
        ("0,,,vqa,front,,a", "needs a `question`"),
        ("0,,,,,?,a", "takes no `question`"),
        ("0,4,,,,,a", "starts at 4 s, but episode 0 lasts 3.80 s"),
        ("0,0,3.9,,,,a", "ends at 3.9 s"),
        ("0,-1,,,,,a", "not a time in an episode"),
        ("0,2,1,,,,a", "ends before it starts"),
        ("0,00:02:00,,,,,a", "what a spreadsheet makes of 0:02"),
        ("0,,,,,,a, and b", "more cells than the header"),
        ('0,,,,,,"a\n0,,,,,,b', "cannot be read"),
        ("0,3.7,,speech,,,b", "take its frame and all those after it"),
        ("0,,,,,,caf\udce9", "not UTF-8"),
    ],
)
def test_an_error_gives_its_line_and_is_not_skipped(row, message, labels, out):
    text = f'Title\nepisode,start,end,style,camera,question,text\n0,3.7,,speech,,,"two\nlines"\n\n{row}\n'
    path = labels(text.encode(errors="surrogateescape"))
    said = refused(DATASET, out, "--no-images", "--annotations", path, "--skip-bad-episodes")
    assert "labels.csv, line 6: " in said
    assert message in said


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "ep,label\n0,a", "no header with the columns `episode` and `text`"),
        ("a.csv", "episode,text\n", "holds no labels"),
        ("a.csv", "episode,start_time,text\n0,1,a", "'start_time' seems to say when a label should start"),
        ("a.csv", "episode,text,Text\n0,a,b", "line 2: two columns give its text"),
        ("a.csv", "episode,start,start_frame,text\n0,1,30,a", "Give only one"),
        ("a.csv", "episode,end_frame,text\n0,39,a", "ends at frame 39"),
        ("a.jsonl", '{"episode": 0, "text": "a"}\n[1]', "line 2: this is not a JSON object"),
        ("a.parquet", "PAR1", "not a whole parquet file"),
        ("a.xlsx", "PK", "Save the sheet as CSV"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, message, labels, out):
    assert message in refused(DATASET, out, "--no-images", "--annotations", labels(content, name))


def test_a_missing_file_a_folder_and_a_file_past_the_limit(labels, out, monkeypatch):
    path = labels("episode,text\n0,a")
    assert "there is no file" in refused(DATASET, out, "--annotations", path.with_name("other.csv"))
    assert "directory" in refused(DATASET, out, "--annotations", path.parent)
    monkeypatch.setattr(label_files, "MAX_LABEL_BYTES", 4)
    assert "larger than the limit" in refused(DATASET, out, "--annotations", path)


@pytest.mark.parametrize(
    ("text", "others", "episode_seconds", "seconds"),
    [
        ("1,234", [], 60, 1.234),
        ("1,234", ["2,5"], 2000, 1.234),
        ("1.234", [], 2000, 1.234),
        ("1,234", [], 2000, None),
        ("1.234", ["2,5"], 2000, None),
        ("1.234,5", [], 2000, 1234.5),
        ("1 234,5", [], 2000, 1234.5),
        ("1:05,5", [], 2000, 65.5),
        ("0:05:00", ["0:05:07"], 2000, 300),
        ("0:05:00", [], 2000, None),
    ],
)
def test_a_time_that_could_mean_two_things_is_settled_by_its_file_or_refused(text, others, episode_seconds, seconds):
    times = Times([text, *others])
    if seconds is None:
        with pytest.raises(ValueError, match="could be"):
            times.seconds(text, episode_seconds)
    else:
        assert times.seconds(text, episode_seconds) == seconds


def test_whole_numbers_may_be_grouped_unless_that_could_be_a_decimal():
    assert [whole_number(value) for value in ("1,234", "1.234", "1 234", "12,0", 12.0)] == [1234, 1234, 1234, 12, 12]
    with pytest.raises(ValueError, match="could be 2 or 2000"):
        whole_number("2.000")
