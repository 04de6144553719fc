"""A folder that holds a different build: the refusal, and `--overwrite`."""

import pytest

from robobake.storage import LocalStore
from tests.support import files
from tests.takes import PAIRS, Takes, published, seen, stamps, touched
from tests.watching import before_each_change, changes_made_by, decoding, is_killed, verify

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def dataset(tmp_path, out):
    """The dataset of the build that is now in `out`."""
    dataset = Takes(tmp_path / "takes", 4)
    dataset.build(out, *PAIRS)
    return dataset


def refusal(dataset, out, *options):
    before = stamps(out)
    ran = dataset.try_build(out, *PAIRS, *options)
    assert ran.status == 1
    assert touched(out, before) == set()
    return ran.err


def test_other_settings_are_each_named_and_update_is_not_advised(dataset, out):
    message = refusal(dataset, out, "--max-side", "16", "--window", "action=0:2", "--no-shuffle")
    assert "--max-side is not set there and 16 here" in message
    assert "--window is none there and action=0:2 here" in message
    assert "--no-shuffle is off there and on here" in message
    assert "--overwrite" in message
    assert "robobake update" not in message


def test_another_recipe_names_update_with_a_recipe(dataset, out, recipe):
    message = refusal(dataset, out, *recipe("messages: [{role: user, content: hello, stream: low_level}]"))
    assert "its recipe differs" in message
    assert "`robobake update --recipe`" in message


def test_other_episodes_are_named_with_update(dataset, out):
    dataset.edit(1, filmed=1)
    dataset.append()
    message = refusal(dataset, out)
    assert "1 episode added (4); 1 episode changed (1)" in message
    assert "`robobake update`" in message


def test_overwrite_decodes_nothing_and_leaves_nothing_of_the_old_build(dataset, out, tmp_path):
    for options in [("--val", "0.5", "--shards", "3"), ("--seed", "1")]:
        with decoding() as decoded:
            dataset.build(out, "--overwrite", *options)
        assert decoded == []
    dataset.build(tmp_path / "fresh", "--seed", "1")
    assert files(out) == files(tmp_path / "fresh")


def test_the_old_build_is_whole_until_the_dataset_is_no_longer_needed(dataset, out):
    old = published(out)
    decoded_when_withdrawn = []

    def look(path):
        if not decoded_when_withdrawn and not old.items() <= files(out).items():
            decoded_when_withdrawn.append(len(decoded))

    with decoding() as decoded, before_each_change(look):
        dataset.build(out, *PAIRS, "--overwrite", "--quality", "80")
    assert decoded_when_withdrawn == [16]


def test_after_a_failed_overwrite_the_old_build_verifies_and_its_command_still_works(dataset, out):
    old = files(out)
    dataset.edit(3, is_damaged=True)
    assert dataset.try_build(out, "--overwrite", "--quality", "80").status == 1
    assert verify(out).status == 0
    dataset.edit(3, is_damaged=False)
    assert "already built" in dataset.build(out, *PAIRS)
    assert published(out).items() <= old.items()


def test_without_room_for_both_it_says_so_before_decoding(dataset, out, monkeypatch):
    monkeypatch.setattr(LocalStore, "free_bytes", lambda store: 10_000)
    with decoding() as decoded:
        message = refusal(dataset, out, "--overwrite", "--quality", "80")
    assert "no room for both" in message
    assert decoded == []


def test_an_unfinished_build_of_other_settings_is_replaced_only_when_asked(dataset, tmp_path):
    changes = changes_made_by(lambda: dataset.build(tmp_path / "trial"))
    first_shard = next(number for number, path in enumerate(changes) if path.endswith(".tar"))
    out = tmp_path / "unfinished"
    assert is_killed(lambda: dataset.build(out), after=first_shard)
    assert "a different build, unfinished: --seed is 0 there and 1 here" in dataset.try_build(out, "--seed", "1").err
    with decoding() as decoded:
        dataset.build(out, "--seed", "1", "--overwrite")
    assert decoded == []
    assert seen(out) == dataset.expected()
