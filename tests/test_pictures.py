"""Videos and stored pictures, in the forms in which they arrive."""

from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

from robobake.schemas.dataset import Clip, Feature
from robobake.storage import open_store
from robobake.transforms.source.video import Video
from tests.edits import (
    DATA,
    EPISODES,
    FRONT_VIDEO,
    edit_column,
    edit_info,
    edit_table,
    picture_bytes,
    rename_camera,
    to_v2,
    write_video,
)
from tests.support import (
    FRONT,
    WRIST,
    barcode,
    barcodes,
    build,
    check,
    draw_barcode,
    expected,
    manifest,
    pixels,
    psnr,
    refused,
    rendered,
    samples,
    shards,
)

NAME, FRAMES = "declared_types", list(range(179))
ONE_CAMERA = ("--recipe", "subtask", "--cameras", "front")
CODECS = {
    "av1": {"codec": "libsvtav1", "g": 50},
    "h264 with B-frames": {"g": 250, "bf": 3, "sc_threshold": 0},
    "h264 with open groups": {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0"},
    "hevc with open groups": {
        "codec": "libx265",
        "x265-params": "keyint=12:bframes=4:b-adapt=0:scenecut=0:log-level=none",
    },
}


def shift(root, seconds, episodes=range(4)):
    for edge in ("from", "to"):
        column = f"videos/{FRONT}/{edge}_timestamp"
        edit_column(root / EPISODES, column, lambda time, row: time + seconds * (row["episode_index"] in episodes))


@pytest.mark.parametrize("stride", ["1", "23"])
@pytest.mark.parametrize("codec", CODECS)
def test_every_codec_gives_each_row_its_own_frame(codec, stride, copy, out):
    write_video((root := copy(NAME)) / FRONT_VIDEO, FRAMES, **CODECS[codec])
    build(root, out, *ONE_CAMERA, "--stride", stride)
    assert barcodes(out) == [it["json"]["index"] for it in samples(out)]


@pytest.mark.parametrize("codec", CODECS)
def test_frames_can_be_asked_for_in_any_order(codec, tmp_path):
    write_video(tmp_path / "a.mp4", FRAMES, **CODECS[codec])
    store = open_store(tmp_path)
    video = Video(store, Clip("a.mp4", file=store.stat("a.mp4")), Feature("video"), 10)
    wanted = [*np.random.default_rng(0).permutation(FRAMES).tolist(), *FRAMES[::7], *FRAMES[::2], 178, 178]
    assert video.last == pytest.approx(17.8)
    assert [barcode(video.frame_at(it / 10).to_ndarray(format="rgb24")) for it in wanted] == wanted


@pytest.mark.parametrize("error", [0.0002, -0.0002, 0.04, -0.04])
def test_an_inexact_offset_finds_the_nearest_frame(error, copy, clean, out):
    shift(root := copy(NAME), error)
    assert shards(build(root, out)) == shards(clean(NAME))


def test_an_episode_hours_into_its_file(copy, out):
    write_video((root := copy(NAME)) / FRONT_VIDEO, FRAMES, first=200_000)
    shift(root, 20_000)
    assert barcodes(build(root, out, *ONE_CAMERA)) == FRAMES


def test_a_fractional_frame_rate(copy, out):
    root, fps = copy(NAME), Fraction(30000, 1001)
    write_video(root / FRONT_VIDEO, FRAMES, fps=fps)
    edit_info(root, fps=29.97)
    edit_column(root / DATA, "timestamp", lambda _, row: row["frame_index"] / 29.97, pa.float32())
    for edge in ("from", "to"):
        edit_column(root / EPISODES, f"videos/{FRONT}/{edge}_timestamp", lambda time, _: time * 10 / 29.97)
    assert barcodes(build(root, out, *ONE_CAMERA)) == FRAMES


def test_a_video_faster_than_its_rows(copy, out):
    write_video((root := copy(NAME)) / FRONT_VIDEO, range(3 * 179), fps=30)
    assert barcodes(build(root, out, *ONE_CAMERA)) == [3 * it for it in FRAMES]


def cut_short(root):
    write_video(path := root / FRONT_VIDEO, FRAMES, g=2)
    path.write_bytes(path.read_bytes()[:-2000])


def overwrite_the_middle(root):
    write_video(path := root / FRONT_VIDEO, FRAMES, g=2)
    with av.open(path) as video:
        packet = list(video.demux(video=0))[70]
        start, size = packet.pos, packet.size
    data = bytearray(path.read_bytes())
    data[start + size // 2 : start + size + 40] = b"\xff" * (size - size // 2 + 40)
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "episode"),
    [
        (lambda root: shift(root, 100, [3]), 3),
        (lambda root: write_video(root / FRONT_VIDEO, FRAMES[:-1]), 3),
        (cut_short, 3),
        (lambda root: edit_column(root / DATA, "timestamp", lambda t, row: t + 0.1 * (row["index"] == 59)), 0),
        (lambda root: edit_column(root / DATA, "timestamp", lambda t, row: t - 0.1 * (row["index"] == 70)), 1),
    ],
    ids=["offset past the end", "video too short", "cut", "would be the next episode's", "would repeat a frame"],
)
def test_a_missing_frame_is_an_error_that_the_header_shows(damage, episode, copy, out):
    damage(root := copy(NAME))
    assert f"Episode {episode}, {FRONT}" in refused(root, out)
    assert {problem["episode"] for problem in check(root)["problems"]} == {episode}


def test_episodes_that_a_merge_left_at_the_same_offset_are_an_error(copy, out):
    shift(root := copy(NAME), -6, [1])
    assert "episode 1 also starts at 0.000 s" in refused(root, out)


def test_a_camera_that_the_parquet_lacks_is_found_without_decoding(copy):
    edit_table((root := copy("embedded_images")) / DATA, lambda table: table.drop_columns(FRONT))
    assert "--cameras" in check(root)["problems"][0]["message"]


def test_damage_that_only_decoding_shows(copy, tmp_path, out):
    overwrite_the_middle(root := copy(NAME))
    assert check(root)["ok"]
    assert [problem["episode"] for problem in check(root, "--deep")["problems"]] == [1]
    message = refused(root, out)
    assert "Episode 1, frame" in message and FRONT_VIDEO in message and "--skip-bad-episodes" in message

    build(root, out, "--skip-bad-episodes")
    assert shards(out) == shards(build(root, tmp_path / "chosen", "--episodes", "0,2:4"))
    assert [problem["episode"] for problem in manifest(out)["skipped_episodes"]] == [1]
    assert check(root, "--deep", "--skip-bad-episodes", "--recipe", "subtask")["samples"] == len(samples(out))


@pytest.mark.parametrize("layout", ["v2.0", "v3.0"])
def test_late_timestamps_need_pairing_by_position(layout, copy, out):
    edit_column((root := copy(NAME)) / DATA, "timestamp", lambda time, _: time + 0.1)
    if layout == "v2.0":
        to_v2(root, layout)
    assert "--align-frames position" in refused(root, out)
    assert barcodes(build(root, out, "--align-frames", "position")) == FRAMES


def test_pairing_by_position_needs_equal_counts(copy, out):
    write_video((root := copy(NAME)) / FRONT_VIDEO, FRAMES[:-1])
    assert "a frame for each row" in refused(root, out, "--align-frames", "position")


def test_a_camera_without_files_names_the_option(copy, out):
    edit_info(root := copy(NAME), lambda info: info["features"].update(ghost=info["features"][FRONT]))
    to_v2(root, "v2.1")
    for video in root.glob("videos/*/ghost/*"):
        video.unlink()
    assert f"--cameras {FRONT},{WRIST}" in refused(root, out)
    assert rendered(build(root, out, "--cameras", "front,wrist")) == expected(NAME)


def yuv_frame(rgb, pix_fmt, matrix, full):
    """Convert by the standards' own formulas, so that the expected colours owe nothing to FFmpeg."""
    red, blue = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722)}[matrix]
    rgb = rgb / 255
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = [(rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)]
    planes = [luma * 255 if full else 16 + luma * 219, *(128 + it * (255 if full else 224) for it in chroma)]
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], pix_fmt)
    dtype, scale = (np.uint16, 4) if "10" in pix_fmt else (np.uint8, 1)
    for plane, values in zip(frame.planes, planes):
        step = 1 if plane.width == frame.width else 2
        target = np.frombuffer(plane, dtype).reshape(plane.height, -1)
        target[:, : plane.width] = np.rint(values[::step, ::step] * scale)
    return frame


@pytest.mark.parametrize("options", [(), ("--size", "64x48"), ("--image-format", "png")], ids=["jpg", "resized", "png"])
@pytest.mark.parametrize(
    ("pix_fmt", "matrix", "full", "size"),
    [
        ("yuv420p", "bt601", False, (128, 96)),
        ("yuv420p", "bt601", True, (128, 96)),
        ("yuv420p", "bt709", False, (256, 64)),
        ("yuv420p", "bt709", True, (128, 96)),
        ("yuv444p", "bt709", False, (131, 97)),
        ("yuv420p10le", "bt709", False, (128, 96)),
    ],
)
def test_colours_follow_the_videos_tags(pix_fmt, matrix, full, size, options, copy, out):
    root, tags = copy(NAME), {"colorspace": 1 if matrix == "bt709" else 6, "color_range": 2 if full else 1}
    frames = [yuv_frame(draw_barcode(it, size), pix_fmt, matrix, full) for it in range(60)]
    write_video(root / FRONT_VIDEO, frames, pix_fmt=pix_fmt, tags=tags, crf=8)
    sample = samples(build(root, out, "--recipe", "subtask", "--episodes", "0", *options))[5]
    picture = pixels(sample[f"{FRONT}.{'png' if 'png' in options else 'jpg'}"])
    height, width = picture.shape[:2]
    assert (width, height) == ((64, 48) if "--size" in options else size)
    assert manifest(out)["features"][FRONT]["shape"] == [height, width, 3]
    patches = picture[height * 3 // 4, np.arange(1, 8, 2) * width // 8].astype(int)
    assert abs(patches - [[200, 40, 40], [40, 180, 60], [50, 60, 210], [128, 128, 128]]).max() <= 4
    assert barcode(picture) == 5


def test_shrinking_keeps_proportions_and_does_not_alias(copy, out):
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (96, 64, 3))
    edit_column((root := copy("embedded_images")) / DATA, FRONT, lambda *_: picture_bytes(stripes))
    picture = pixels(samples(build(root, out, *ONE_CAMERA, "--max-side", "32"))[0][f"{FRONT}.jpg"])
    assert picture.shape == (24, 32, 3) and abs(picture.astype(int) - 128).max() < 6


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA", "P"])
def test_stored_pictures_as_bare_bytes_grey_or_with_alpha(mode, copy, out):
    def stored(index):
        return Image.fromarray(draw_barcode(index)).convert(mode)

    edit_column((root := copy("embedded_images")) / DATA, FRONT, lambda _, row: picture_bytes(stored(row["index"])))
    for sample in samples(build(root, out.with_name("jpg"), *ONE_CAMERA, "--quality", "100", "--subsampling", "444")):
        assert psnr(pixels(sample[f"{FRONT}.jpg"]), stored(sample["json"]["index"]).convert("RGB")) > 45
    for sample in samples(build(root, out, *ONE_CAMERA, "--image-format", "png")):
        assert np.array_equal(pixels(sample[f"{FRONT}.png"]), stored(sample["json"]["index"]).convert("RGB"))


def test_a_damaged_stored_png_is_an_error_when_it_is_encoded_again(copy, out):
    root = copy("embedded_images")
    (data := bytearray(picture_bytes(draw_barcode(9))))[-40] ^= 1
    for broken in (bytes(data), picture_bytes(draw_barcode(9))[:-60]):
        edit_column(root / DATA, FRONT, lambda *_, broken=broken: broken)
        assert "its picture is damaged" in refused(root, out)


@pytest.mark.parametrize(("format", "extension"), [("JPEG", "jpg"), ("PNG", "png")])
def test_a_stored_picture_of_the_wanted_format_and_size_is_copied(format, extension, copy, tmp_path):
    root, data = copy("embedded_images"), picture_bytes(draw_barcode(9), format, quality=50, compress_level=9)
    edit_column(root / DATA, FRONT, lambda *_: {"bytes": data, "path": None})
    options = (*ONE_CAMERA, "--image-format", extension)
    assert samples(build(root, tmp_path / "a", *options))[0][f"{FRONT}.{extension}"] == data
    assert pixels(
        samples(build(root, tmp_path / "b", *options, "--max-side", "64"))[0][f"{FRONT}.{extension}"]
    ).shape == (48, 64, 3)
    for broken in (data[: len(data) // 2], None):
        edit_column(root / DATA, FRONT, lambda it, row, broken=broken: {"bytes": broken} if row["index"] == 4 else it)
        assert f"Episode 0, frame 4, {FRONT}" in refused(root, tmp_path / "c", *options)


@pytest.mark.parametrize(
    ("info", "store"),
    [
        ({"is_depth_map": True, "depth_unit": "mm"}, lambda depth: picture_bytes(depth, "TIFF")),
        ({"is_depth_map": True, "depth_unit": "m"}, lambda depth: picture_bytes((depth / 1000).astype("f4"), "TIFF")),
        (None, picture_bytes),
    ],
    ids=["millimetres", "metres", "unmarked"],
)
def test_stored_depth_becomes_a_png_in_millimetres(info, store, copy, tmp_path):
    root, depth = copy("embedded_images"), np.repeat([[300, 40_000]], 64, 1).repeat(96, 0).astype(np.uint16)
    edit_column(root / DATA, FRONT, lambda *_: store(depth))
    edit_info(root, lambda it: it["features"][FRONT].update(shape=[96, 128, 1], info=info))
    assert np.array_equal(pixels(samples(build(root, tmp_path / "a"))[0][f"{FRONT}.png"]), depth)
    small = pixels(samples(build(root, tmp_path / "b", "--size", "33x20"))[0][f"{FRONT}.png"])
    assert small.shape == (20, 33) and set(small.flat) == {300, 40_000}


def test_depth_video_is_dequantised(copy, out):
    codes = np.repeat([[0, 819, 2048, 4095]], 32, 1).repeat(96, 0).astype(np.uint16)
    frames = [av.VideoFrame.from_ndarray(codes, "gray12le") for _ in range(60)]
    lossless = {"codec": "libx265", "pix_fmt": "gray12le", "x265-params": "lossless=1:log-level=none"}
    write_video((root := copy(NAME)) / FRONT_VIDEO, frames, **lossless)
    info = {"is_depth_map": True, "video.depth_min": 1, "video.depth_max": 32, "video.shift": 0, "video.use_log": True}
    edit_info(root, lambda it: it["features"][FRONT].update(shape=[96, 128, 1], info=info))
    depth = pixels(samples(build(root, out, *ONE_CAMERA, "--episodes", "0"))[0][f"{FRONT}.png"])
    assert depth[0, ::32].tolist() == [1000, 2000, round(1000 * 32 ** (2048 / 4095)), 32000]


@pytest.mark.parametrize(
    "names",
    [("Cam.Left", "cam.left"), ("摄像头", "相机"), ("x" * 150 + "a", "x" * 150 + "b"), ("__a.b.c.JPG", "a b[0]*")],
    ids=["case", "non-ASCII", "long", "odd"],
)
def test_awkward_camera_keys_give_distinct_plain_members(names, copy, out):
    root = copy(NAME)
    for old, new in zip((FRONT, WRIST), names):
        rename_camera(root, old, new)
    sample = samples(build(root, out, "--recipe", "subtask", "--name", "My.Data/" + "n" * 80))[0]
    members = {member.get("feature"): member["suffix"] for member in manifest(out)["members"]}
    for name, grey in zip(names, (60, 180)):
        member = f"{sample['__key__']}.{members[name]}"
        assert member.isascii() and member == member.lower() and len(member) <= 100 and "/" not in member
        assert abs(pixels(sample[members[name]])[-6:].mean() - grey) < 12
