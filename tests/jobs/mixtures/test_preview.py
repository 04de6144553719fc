"""`robobake preview` of a mixture file, and of a finished mixture."""

import re

import pytest

from tests.jobs.mixtures.pair import PAIR, table_in, write_mixture
from tests.support import DATASETS, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    mixture = write_mixture(folder, PAIR + '    embodiment: "<b>arm</b>"\n')
    assert run("build", mixture, folder / "out").status == 0
    return folder


def page_of(subject, tmp_path):
    ran = run("preview", subject, "--output", tmp_path / "page.html")
    assert ran.status == 0, ran.err
    return (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("subject", ["mixture.yaml", "out"])
def test_the_terminal_has_bars_and_a_sample_of_each_dataset(subject, folder):
    shown = run("preview", folder / subject).out
    assert re.findall(r"(?m)^(\w+), .*: episode \d+, frame \d+$", shown) == ["filmed", "stills"]
    assert [len(table_in(shown)[name][-1]) for name in ("filmed", "stills")] == [7, 20]
    assert "wrist is empty; observation.state fills 6 of 8; action fills 2 of 8" in shown


@pytest.mark.parametrize("subject", ["mixture.yaml", "out"])
def test_the_page_marks_empty_slots_and_plots_no_padding(subject, folder, tmp_path):
    page = page_of(folder / subject, tmp_path)
    top, filmed, stills = page.split('<h2 id="dataset-')
    assert re.findall(r'class="bar" style="width: ([\d.]+)%', top) == ["33.33", "100.0"]
    assert [section.count('<figure class="empty">') for section in (filmed, stills)] == [0, 3]
    for section, lines in ((filmed, 6), (stills, 2)):
        plots = re.findall(r'(?s)aria-label="action">.*?</svg>', section)
        assert [plot.count("<path") for plot in plots] == [lines] * 3
    assert "&lt;b&gt;arm&lt;/b&gt;" in stills
    assert str(folder) not in page


def test_the_page_of_many_datasets_shows_only_some(tmp_path):
    entries = [f"  d{number}: {{path: {DATASETS / 'edge_cases'}}}\n" for number in range(21)]
    page = page_of(write_mixture(tmp_path, "options: {episodes: '0'}\ndatasets:\n" + "".join(entries)), tmp_path)
    assert page.count('<h2 id="dataset-') == 12
    assert "9 others" in page


def test_a_broken_dataset_is_named(tmp_path):
    ran = run("preview", write_mixture(tmp_path, filmed=tmp_path / "nowhere"))
    assert ran.status == 1
    assert ran.err.startswith("robobake: filmed: ")


def test_a_finished_mixture_takes_no_options(folder):
    assert "Leave them out" in run("preview", folder / "out", "--stride", "2").err
