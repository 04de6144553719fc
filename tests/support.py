"""Running the command, and reading what it wrote with other code than robobake's."""

import contextlib
import gzip
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from robobake.jobs.cli import main

ROOT = Path(__file__).parent.parent
CONFORMANCE = ROOT / "tests" / "conformance"
DATASETS = CONFORMANCE / "datasets"
FORMATS = ROOT / "tests" / "formats"
FRONT = "observation.images.front"
WRIST = "observation.images.wrist"
RECIPE = "subtask_mem_vqa_speech"
ONE_CAMERA = ("--recipe", "subtask", "--cameras", "front")
COMMAND = [sys.executable, "-m", "robobake.jobs"]
RENDERED = ("index", "episode_index", "frame_index", "messages", "message_streams", "target_message_indices")
PATCHES = [[200, 40, 40], [40, 180, 60], [50, 60, 210], [128, 128, 128]]


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return Ran(status, out.getvalue(), err.getvalue())


def attempt(dataset, out, *options):
    recipe = [] if "--recipe" in options else ["--recipe", RECIPE]
    return run("build", dataset, out, *recipe, *options)


def build(dataset, out, *options):
    ran = attempt(dataset, out, *options)
    assert ran.status == 0, ran.err
    return out


def refused(dataset, out, *options):
    """The message of a build that must fail as a user should see it fail."""
    ran = attempt(dataset, out, *options)
    assert ran.status != 0
    assert "Traceback" not in ran.err
    assert "while running" not in ran.err
    assert not (out / "manifest.json").exists()
    return ran.err


def check(dataset, *options):
    ran = run("check", dataset, "--json", *options)
    report = json.loads(ran.out)
    assert report["ok"] == (ran.status == 0)
    return report


def bound(expression):
    """A recipe whose one turn shows the binding `x`, which is on its second line."""
    return f'bindings:\n  x: "{expression}"\nmessages:\n  - {{role: user, content: "${{x}}", stream: low_level}}\n'


def modules_loaded_by(module):
    """What a fresh interpreter holds after importing `module`."""
    code = f"import sys, {module}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def decode_member(suffix, data):
    if suffix == "json":
        return json.loads(data)
    if suffix.endswith(".npy"):
        return np.load(io.BytesIO(data))
    return data


def read_shard(path):
    samples = {}
    with tarfile.open(path) as tar:
        for entry in tar:
            key, suffix = entry.name.split(".", 1)
            sample = samples.setdefault(key, {"__key__": key})
            sample[suffix] = decode_member(suffix, tar.extractfile(entry).read())
    return list(samples.values())


def samples(out, split="train"):
    """In the order of their `index`."""
    found = [sample for path in (out / split).glob("*.tar") for sample in read_shard(path)]
    return sorted(found, key=lambda sample: sample["json"]["index"])


def records(out, split="train"):
    """The JSON member of each sample."""
    return [sample["json"] for sample in samples(out, split)]


def episodes_in(out, split):
    return {record["episode_index"] for record in records(out, split)}


def rendered(out):
    return [{key: record[key] for key in RENDERED} for record in records(out)]


def rows_of(dataset):
    paths = sorted((DATASETS / dataset).glob("data/*/*"))
    return [row for path in paths for row in pq.read_table(path).to_pylist()]


def expected(dataset, recipe=RECIPE):
    with gzip.open(CONFORMANCE / "expected" / dataset / f"{recipe}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def files(folder, pattern="*"):
    paths = sorted(folder.rglob(pattern))
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths if path.is_file()}


def shards(out):
    found = files(out, "*.tar")
    assert found
    return found


def total_size(contents):
    return sum(len(data) for data in contents.values())


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def psnr(one, other):
    difference = np.asarray(one, float) - np.asarray(other, float)
    squared_error = max(np.mean(difference**2), 1e-9)
    return 10 * np.log10(255**2 / squared_error)


def barcode(picture):
    """The frame index that a picture shows; see conformance/README.md."""
    height, width = picture.shape[:2]
    index = 0
    for bit in range(16):
        row, column = divmod(bit, 8)
        centre = picture[(2 * row + 1) * height // 8, (2 * column + 1) * width // 16]
        index |= int(centre.mean() > 128) << bit
    return index


def picture_at(video, time):
    video.find(time)
    return video.decode().to_ndarray(format="rgb24")


def barcodes(out, member=f"{FRONT}.jpg"):
    return [barcode(pixels(sample[member])) for sample in samples(out)]


def draw_barcode(index, size=(128, 96)):
    bits = (index >> np.arange(16) & 1).reshape(2, 8, 1).repeat(3, 2) * 255
    patches = np.array(PATCHES).repeat(2, 0)
    grid = np.concatenate([bits, [patches, patches]]).astype(np.uint8)
    return np.asarray(Image.fromarray(grid).resize(size, Image.Resampling.NEAREST))
