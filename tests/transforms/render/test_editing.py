"""The `edit` function of `build`, `update` and `Job.create`."""

import pytest
from msgspec import structs

from robobake.jobs.build import build
from robobake.jobs.update import update
from robobake.recipes import load_recipe
from robobake.schemas.errors import RecipeError, RobobakeError
from robobake.schemas.settings import Settings
from robobake.storage import open_store
from robobake.transforms.job import Job
from robobake.transforms.source import open_source
from tests.inline import InlineRunner
from tests.support import manifest, run
from tests.takes import RECIPE, Takes, seen
from tests.watching import decoding

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def dataset(tmp_path):
    return Takes(tmp_path / "takes", 2)


def number_the_even_frames(samples):
    for sample in reversed(samples):
        sample.messages[-1]["content"] += f" {sample.frame_index}"
        if sample.frame_index % 2 == 0:
            yield sample


def numbered(dataset):
    even = [sample for sample in dataset.expected() if sample.frame % 2 == 0]
    return [sample._replace(subtask=f"reach {sample.frame}") for sample in even]


def test_a_function_filters_and_rewords_and_what_it_drops_is_counted(dataset, out):
    with decoding() as decoded:
        build(dataset.root, out, RECIPE, edit=number_the_even_frames)
    assert seen(out) == numbered(dataset)
    assert len(decoded) == 4
    assert manifest(out)["findings"]["counts"]["left_out"] == {"by the edit function": 4}


def test_a_job_takes_the_function_too(dataset, out):
    source = open_source(dataset.root)
    out.mkdir()
    job = Job.create(source, load_recipe(RECIPE), open_store(out), edit=number_the_even_frames)
    InlineRunner().bake(job, source)
    assert seen(out) == numbered(dataset)


def test_an_edited_build_is_updated_only_with_a_function(dataset, out):
    build(dataset.root, out, RECIPE, edit=number_the_even_frames)
    dataset.append()
    assert "went through the function number_the_even_frames" in run("update", dataset.root, out).err
    assert "edited by number_the_even_frames" in dataset.try_build(out).err
    assert update(dataset.root, out, edit=number_the_even_frames).changes.added == [2]
    assert seen(out) == numbered(dataset)


@pytest.mark.parametrize("again", [update, lambda *places, edit: build(*places, RECIPE, overwrite=True, edit=edit)])
def test_a_function_that_has_changed_under_the_same_name_is_applied(again, dataset, out):
    build(dataset.root, out, RECIPE, edit=lambda samples: samples[:2])
    again(dataset.root, out, edit=lambda samples: samples[2:])
    assert seen(out) == [sample for sample in dataset.expected() if sample.frame >= 2]


def test_a_function_may_drop_whole_episodes_but_not_all(dataset, out):
    with pytest.raises(RobobakeError, match="by the edit function: 8"):
        build(dataset.root, out, RECIPE, edit=lambda samples: [])
    build(dataset.root, out, RECIPE, edit=lambda samples: samples if samples[0].episode_index else [])
    assert seen(out) == dataset.expected()[4:]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda samples: samples * 2, "which it was not given, or twice"),
        (lambda samples: [structs.replace(samples[0], frame_index=99)], "returned frame 99"),
        (lambda samples: [structs.replace(samples[0], timestamp=5.0)], "may change only messages"),
        (lambda samples: [structs.replace(samples[0], target_message_indices=[9])], "do not fit"),
        (lambda samples: [structs.replace(samples[0], message_streams=[])], "do not fit"),
        (lambda samples: ["text"], "not a sample"),
        (lambda samples: [object()], "not a sample"),
    ],
)
def test_a_wrong_result_stops_the_build_even_when_bad_episodes_are_skipped(edit, reason, dataset, out):
    with pytest.raises(RecipeError, match=f"Episode 0: the edit function .*{reason}"):
        build(dataset.root, out, RECIPE, Settings(skip_bad_episodes=True), edit=edit)
    assert not (out / "manifest.json").exists()
