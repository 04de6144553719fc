"""The preview page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.edits import DATA, edit_column
from tests.support import DATASETS, RECIPE, run

MARKUP = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}"&amp;'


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
        page, requests = browser.new_page(bypass_csp=True), []  # the page must be safe without its policy too
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri(), wait_until="networkidle")
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        return page

    return open_page


@pytest.mark.parametrize("of_build", [False, True])
def test_the_page_shows_the_mix_timelines_and_marked_samples(of_build, preview, tmp_path):
    run("demo", tmp_path)
    page = preview(tmp_path / "shards") if of_build else preview(tmp_path / "dataset", "--recipe", RECIPE)
    assert (page.locator(".bar").count(), page.locator(".timeline").count()) == (7, 3)
    assert "reach for the red cube" in page.locator(".timeline").first.inner_text()
    assert (
        page.evaluate("[...document.images].every(it => it.naturalWidth == 320)") and page.locator("img").count() > 20
    )
    assert "Previous memory" in " ".join(page.locator(".turn:not(.target)").all_inner_texts())
    assert "Previous memory" not in " ".join(page.locator(".turn.target").all_inner_texts())
    colours_under_marks = page.evaluate("""[...document.querySelectorAll('.box, .point')].map(mark => {
        const image = mark.parentNode.querySelector('img'), canvas = new OffscreenCanvas(320, 240).getContext('2d');
        const [at, all] = [mark.getBoundingClientRect(), image.getBoundingClientRect()];
        canvas.drawImage(image, 0, 0);
        const x = (at.x + at.width / 2 - all.x) / all.width, y = (at.y + at.height / 2 - all.y) / all.height;
        return [...canvas.getImageData(320 * x, 240 * y, 1, 1).data];
    })""")
    assert len(colours_under_marks) == 6 and all(red > 190 and green < 100 for red, green, *_ in colours_under_marks)


def test_coordinates_of_unknown_scale_are_not_drawn(preview):
    page = preview(DATASETS / "declared_types", "--recipe", RECIPE)
    assert page.locator(".point").count() == 0 and "Not drawn" in page.inner_text("body")


def test_markup_in_annotations_stays_text(preview, copy):
    root = copy("declared_types")
    for column in ("language_persistent", "language_events"):
        edit_column(root / DATA, column, lambda rows, _: [row | {"content": MARKUP} for row in rows])
    page = preview(root, "--recipe", RECIPE)
    assert MARKUP in page.locator(".turn p").all_inner_texts()
    assert page.locator(".lasting").first.get_attribute("title").endswith(MARKUP)
    assert page.locator("script, img[onerror]").count() == 0 and page.title() != "1"
