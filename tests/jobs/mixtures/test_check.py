"""`robobake check` of a mixture file, and the table that it shares with `build`."""

import pytest

from robobake.jobs.runners.runner import Runner
from robobake.schemas.errors import UnreadableFileError
from tests.edits import edit_feature, overwrite_the_middle
from tests.jobs.mixtures.pair import PAIR, table_in, write_mixture
from tests.support import DATASETS, FRONT, WRIST, check, manifest, run


def test_check_and_build_show_the_same_table(tmp_path, out):
    mixture = write_mixture(tmp_path)
    for ran in (run("check", mixture), run("build", mixture, out), run("update", mixture, out)):
        assert ran.status == 0, ran.err
        table = table_in(ran.out)
        assert {label: cells[:-1] for label, cells in table.items()} == {
            "Dataset": ["Samples", "Share", "Repeats", "Window", "Empty slots"],
            "filmed": ["179", "25.0%", f"{280 * 0.25 / 179:.2f}×", "0.40 s"],
            "stills": ["101", "75.0%", f"{280 * 0.75 / 101:.2f}×", "0.80 s", "wrist"],
            "Total": ["280", "100.0%"],
        }
        assert "The window of action lasts from 0.4 s in filmed to 0.8 s in stills" in ran.out
    written = sum(path.stat().st_size for path in out.glob("*/train/*.tar"))
    assert table["Total"][-1] == f"{written / 1e6:.1f} MB"


def test_the_json_report_foretells_the_manifest(tmp_path, out):
    mixture = write_mixture(tmp_path, PAIR.replace("    weight: 1\n", "").replace("    weight: 3\n", ""))
    report = check(mixture, "--val", "0.3")
    ran = run("build", mixture, out, "--val", "0.3")
    assert f"The other {280 - report['samples']}, in val, are read once" in ran.out
    for foretold, built in zip(report["datasets"], manifest(out)["datasets"], strict=True):
        for key in ("name", "share", "embodiment", "widths", "missing_cameras", "fps"):
            assert foretold[key] == built[key]
        assert foretold["repeats"] == pytest.approx(1)


def test_every_datasets_problems_come_from_one_job(tmp_path, copy, with_beam, monkeypatch):
    blind = copy("declared_types")
    for video in blind.rglob("*.mp4"):
        video.unlink()
    unlisted = copy("annotated_video")
    (unlisted / "meta/episodes/chunk-000/file-000.parquet").write_bytes(b"nothing")
    more = f"  unlisted: {{path: {unlisted}, weight: 1, cameras: {{base: front}}}}\n  lost: {{path: no, weight: 1}}\n"
    jobs_run = []
    inspect_all = Runner.inspect_all
    monkeypatch.setattr(Runner, "inspect_all", lambda *given: jobs_run.append(len(given[1])) or inspect_all(*given))
    report = check(write_mixture(tmp_path, PAIR + more, blind), "--workers", "1")
    assert {problem["dataset"] for problem in report["problems"]} == {"filmed", "unlisted", "lost"}
    assert jobs_run == [2]


def test_an_error_that_ends_the_job_is_put_down_to_its_dataset(tmp_path, inline, monkeypatch):
    inspect_all = Runner.inspect_all

    def failing(jobs, sources, decode):
        if any(job.settings.name == "stills" for job in jobs):
            raise UnreadableFileError("Permission denied.")
        return inspect_all(jobs, sources, decode)

    monkeypatch.setattr(Runner, "inspect_all", staticmethod(failing))
    report = check(write_mixture(tmp_path))
    assert [(problem["dataset"], problem["message"]) for problem in report["problems"]] == [
        ("stills", "Permission denied.")
    ]
    assert report["samples"] == 179


def test_deep_finds_the_damage_that_stops_a_build(tmp_path, copy, out):
    damaged = copy("declared_types")
    overwrite_the_middle(damaged)
    mixture = write_mixture(tmp_path, filmed=damaged)
    assert check(mixture)["ok"]
    assert {problem["dataset"] for problem in check(mixture, "--deep")["problems"]} == {"filmed"}
    assert run("build", mixture, out).status == 1

    checked = run("check", mixture, "--deep", "--skip-bad-episodes")
    built = run("build", mixture, out, "--skip-bad-episodes")
    assert (checked.status, built.status) == (0, 0)
    assert table_in(checked.out)["filmed"][0] == table_in(built.out)["filmed"][0] != "179"
    assert "filmed: 1 bad episode skipped" in built.out


def test_pictures_that_are_not_as_declared_fail_both_check_and_build(tmp_path, copy, out):
    root = copy("declared_types")
    for camera in (FRONT, WRIST):
        edit_feature(root, camera, shape=[48, 64, 3])
    text = (
        f"cameras: [front, side]\ndatasets:\n  a: {{path: {root}}}\n  b: {{path: {root}, cameras: {{side: wrist}}}}\n"
    )
    mixture = write_mixture(tmp_path, text)
    assert run("build", mixture, out).status == 1
    (problem,) = check(mixture)["problems"]
    assert "64x48 (a), 128x96 (b)" in problem["message"]
    assert check(mixture, "--size", "32x24")["ok"]


def test_a_mistake_in_the_file_is_a_problem(tmp_path):
    mixture = write_mixture(tmp_path, PAIR.replace("weight: 3", "wieght: 3"))
    (problem,) = check(mixture)["problems"]
    assert problem["dataset"] is None
    assert "line 11" in problem["message"]
    assert problem["message"] in run("check", mixture).out


def test_many_broken_datasets_are_all_named(tmp_path):
    text = "datasets:\n" + "".join(f"  lost{number}: {{path: no}}\n" for number in range(30))
    lines = run("check", write_mixture(tmp_path, text)).out.splitlines()
    assert {line.split(":")[0].strip() for line in lines[1:]} == {f"lost{number}" for number in range(30)}


def test_many_datasets_give_a_short_report(tmp_path):
    text = "options: {recipe: subtask, stride: 50}\ndatasets:\n"
    for number in range(24):
        text += f"  d{number}: {{path: {DATASETS / 'edge_cases'}, weight: {number + 1}}}\n"
    text += f"  tiny: {{path: {DATASETS / 'edge_cases'}, weight: 12, options: {{episodes: '0'}}}}\n"
    ran = run("check", write_mixture(tmp_path, text))
    assert ran.status == 0, ran.out
    table = table_in(ran.out)
    assert list(table) == ["Dataset", *(f"d{number}" for number in range(23, 11, -1)), "tiny", "12 others", "Total"]
    assert table["12 others"][1] == f"{sum(range(1, 13)) / (sum(range(1, 25)) + 12):.1%}"
    assert ran.out.count("frames left out: --stride") == 1
    assert "d0, d1, d2 and 22 more: " in ran.out
    assert len(ran.out.splitlines()) < 35
