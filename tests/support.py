"""Running the command, and reading what it wrote with other code than robobake's."""

import contextlib
import gzip
import io
import json
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from robobake.jobs.cli import main

ROOT = Path(__file__).parent.parent
CONFORMANCE = ROOT / "tests" / "conformance"
DATASETS = CONFORMANCE / "datasets"
FRONT, WRIST = "observation.images.front", "observation.images.wrist"
RECIPE = "subtask_mem_vqa_speech"
COMMAND = [sys.executable, "-m", "robobake.jobs"]
RENDERED = ("index", "episode_index", "frame_index", "messages", "message_streams", "target_message_indices")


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
    return run("build", dataset, out, *([] if "--recipe" in options else ["--recipe", RECIPE]), *options)


def build(dataset, out, *options):
    ran = attempt(dataset, out, *options)
    assert ran.status == 0, ran.err
    return out


def refused(dataset, out, *options):
    """The message of a build that must fail as a user should see it fail."""
    ran = attempt(dataset, out, *options)
    assert ran.status != 0
    assert "Traceback" not in ran.err and "while running" not in ran.err
    assert not (out / "manifest.json").exists()
    return ran.err


def check(dataset, *options):
    ran = run("check", dataset, "--json", *options)
    report = json.loads(ran.out)
    assert report["ok"] == (ran.status == 0)
    return report


def manifest(out):
    return json.loads((out / "manifest.json").read_text())


def read_shard(path):
    samples = {}
    with tarfile.open(path) as tar:
        for entry in tar:
            key, suffix = entry.name.split(".", 1)
            data = tar.extractfile(entry).read()
            value = (
                json.loads(data) if suffix == "json" else np.load(io.BytesIO(data)) if suffix.endswith(".npy") else data
            )
            samples.setdefault(key, {"__key__": key})[suffix] = value
    return list(samples.values())


def samples(out, split="train"):
    """In the order of their `index`."""
    found = [sample for path in (out / split).glob("*.tar") for sample in read_shard(path)]
    return sorted(found, key=lambda sample: sample["json"]["index"])


def rendered(out):
    return [{key: sample["json"][key] for key in RENDERED} for sample in samples(out)]


def expected(dataset, recipe=RECIPE):
    with gzip.open(CONFORMANCE / "expected" / dataset / f"{recipe}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def files(folder, pattern="*"):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in sorted(folder.rglob(pattern)) if path.is_file()
    }


def shards(out):
    found = files(out, "*.tar")
    assert found
    return found


def pixels(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def psnr(one, other):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2), 1e-9))


def barcode(picture):
    height, width = picture.shape[:2]
    cells = [picture[(2 * (bit // 8) + 1) * height // 8, (2 * (bit % 8) + 1) * width // 16] for bit in range(16)]
    return sum(int(cell.mean() > 128) << bit for bit, cell in enumerate(cells))


def barcodes(out, member=f"{FRONT}.jpg"):
    return [barcode(pixels(sample[member])) for sample in samples(out)]


def draw_barcode(index, size=(128, 96)):
    bits = (index >> np.arange(16) & 1).reshape(2, 8, 1).repeat(3, 2) * 255
    patches = np.array([[200, 40, 40], [40, 180, 60], [50, 60, 210], [128, 128, 128]]).repeat(2, 0)
    grid = np.concatenate([bits, [patches, patches]]).astype(np.uint8)
    return np.asarray(Image.fromarray(grid).resize(size, Image.Resampling.NEAREST))
