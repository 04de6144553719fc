"""The preview page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.edits import LANGUAGE, edit_language_rows
from tests.support import DATASETS, RECIPE, run

MARKUP = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}"&amp;'
COLOURS_UNDER_MARKS = """[...document.querySelectorAll('.box, .point')].map(mark => {
    const image = mark.parentNode.querySelector('img');
    const canvas = new OffscreenCanvas(320, 240).getContext('2d');
    canvas.drawImage(image, 0, 0);
    const markBox = mark.getBoundingClientRect();
    const imageBox = image.getBoundingClientRect();
    const x = (markBox.x + markBox.width / 2 - imageBox.x) / imageBox.width;
    const y = (markBox.y + markBox.height / 2 - imageBox.y) / imageBox.height;
    return [...canvas.getImageData(320 * x, 240 * y, 1, 1).data];
})"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        quiet = [
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def preview(browser, tmp_path):
    def open_page(*words):
        path = tmp_path / "page.html"
        assert run("preview", *words, "--output", path).status == 0
        page = browser.new_page(bypass_csp=True)  # the page must be safe without its policy too
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), wait_until="networkidle")
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        return page

    return open_page


@pytest.mark.parametrize("of_build", [False, True])
def test_the_page_shows_the_mix_timelines_and_marked_samples(of_build, preview, tmp_path):
    run("demo", tmp_path)
    page = preview(tmp_path / "shards") if of_build else preview(tmp_path / "dataset", "--recipe", RECIPE)
    assert page.locator(".bar").count() == 7
    assert page.locator(".timeline").count() == 3
    assert "reach for the red cube" in page.locator(".timeline").first.inner_text()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth == 320)")
    assert page.locator("img").count() > 20
    assert "Previous memory" in " ".join(page.locator(".turn:not(.target)").all_inner_texts())
    assert "Previous memory" not in " ".join(page.locator(".turn.target").all_inner_texts())
    colours_under_marks = page.evaluate(COLOURS_UNDER_MARKS)
    assert len(colours_under_marks) == 6
    for red, green, *_ in colours_under_marks:
        assert red > 190
        assert green < 100


def test_the_window_is_drawn_where_its_frames_are(preview):
    page = preview(DATASETS / "declared_types", "--episodes", "1", "--window", "action=0:4")
    frame = int(page.locator(".talk small").first.inner_text().split()[-1])
    plot = page.locator(".signal:has(.window)").first
    box = plot.locator("svg").bounding_box()
    window = plot.locator(".window").evaluate("element => element.getBoundingClientRect().toJSON()")
    pixels_per_frame = box["width"] / 30  # the episode has 31 frames
    assert (window["x"] - box["x"]) / pixels_per_frame == pytest.approx(frame, abs=0.3)
    assert window["width"] / pixels_per_frame == pytest.approx(3, abs=0.3)
    assert plot.locator("path").count() == 6


def test_fractions_in_a_list_of_points_and_boxes_are_drawn(preview, copy):
    root = copy("declared_types")
    answer = {"content": '[{"point_2d": [0.5, 0.25]}, {"bbox_2d": [0.1, 0.1, 0.4, 0.4]}]'}
    edit_language_rows(root, "language_events", lambda row: row | answer if row["role"] == "assistant" else row)
    frame = preview(root, "--recipe", RECIPE).locator(".frame:has(.point)").first
    assert frame.locator(".point").get_attribute("style") == "left: 50.0%; top: 25.0%"
    assert frame.locator(".box").count() == 1


def test_coordinates_of_unknown_scale_are_not_drawn(preview):
    page = preview(DATASETS / "declared_types", "--recipe", RECIPE)
    assert page.locator(".point").count() == 0
    assert "Not drawn" in page.inner_text("body")


def test_markup_in_annotations_stays_text(preview, copy):
    root = copy("declared_types")
    for column in LANGUAGE:
        edit_language_rows(root, column, lambda row: row | {"content": MARKUP})
    page = preview(root, "--recipe", RECIPE)
    assert MARKUP in page.locator(".turn p").all_inner_texts()
    assert page.locator(".lasting").first.get_attribute("title").endswith(MARKUP)
    assert page.locator("script, img[onerror]").count() == 0
    assert page.title() != "1"
