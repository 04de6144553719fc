"""Reading a mixture by its weights, with `ShardDataset` and with the stock readers."""

import itertools
import json
import random
import re
import shutil
from collections import Counter
from types import SimpleNamespace

import datasets
import numpy as np
import pytest
import torch
import wids
from torch.utils.data import DataLoader

from robobake.loaders import IndexedDataset, ShardDataset
from robobake.recipes import RobobakeError
from tests.support import DATASETS, ROOT, manifest, run, samples

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

BASE = "observation.images.base"
SIDE = "observation.images.side"
SHARES = {"video": 0.2, "stills": 0.5, "other": 0.3}
EMBODIMENTS = {"video": "so101", "stills": "so101", "other": "hand"}
ACTION_WIDTHS = {"video": 6, "stills": 4, "other": 3}
EMPTY_SLOTS = {"video": [], "stills": [SIDE], "other": [BASE]}
MIXTURE = f"""\
cameras: [base, side]
widths: {{observation.state: 8, action: 8}}
options: {{recipe: subtask_mem_vqa_speech, size: 32x24, window: "action=0:3", val: 0.3}}
datasets:
  video:
    path: {json.dumps(str(DATASETS / "annotated_video"))}
    weight: 2
    cameras: {{base: front, side: wrist}}
  stills:
    path: {json.dumps(str(DATASETS / "embedded_images"))}
    weight: 5
    cameras: {{base: front}}
    features: {{action: ["action[0:4]"]}}
  other:
    path: {json.dumps(str(DATASETS / "declared_types"))}
    weight: 3
    embodiment: hand
    cameras: {{side: wrist}}
    features: {{action: ["action[3:6]"]}}
"""
PAGE = (ROOT / "docs/reading-mixtures.md").read_text()
EXAMPLES = dict(re.findall(r"(?s)## (\w+)\n(?:(?!\n## ).)*?```python\n(.*?)```", PAGE))


@pytest.fixture(scope="module")
def mix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixture")
    (folder / "mixture.yaml").write_text(MIXTURE)
    ran = run("build", folder / "mixture.yaml", folder / "mix")
    assert ran.status == 0, ran.err
    return folder / "mix"


def stored(mix, split="train"):
    """Every sample, by its dataset and its index."""
    return {(name, sample["json"]["index"]): sample for name in SHARES for sample in samples(mix / name, split)}


def identity(sample):
    return sample["json"]["dataset"], sample["json"]["index"]


def identities(batches):
    return [(fields["dataset"], fields["index"]) for batch in batches for fields in batch["json"]]


def loader_of(dataset, workers):
    return DataLoader(dataset, batch_size=8, num_workers=workers, collate_fn=dataset.collate)


def shares_of(names):
    counts = Counter(names)
    return {name: count / counts.total() for name, count in counts.items()}


@pytest.mark.parametrize(("ranks", "workers"), [(1, 0), (3, 2)])
def test_every_rank_gets_the_shares_and_every_dataset_goes_on(ranks, workers, mix):
    everything = stored(mix)
    times_read = Counter()
    for epoch, rank in itertools.product(range(2), range(ranks)):
        dataset = ShardDataset(mix, cameras=[], batch_size=8, rank=rank, world_size=ranks)
        dataset.set_epoch(epoch)
        taken = identities(loader_of(dataset, workers))
        assert len(taken) == len(dataset) == len(everything) // ranks
        assert shares_of(name for name, _ in taken) == pytest.approx(SHARES, abs=0.01)
        times_read.update(taken)
    for name in SHARES:
        times = [times_read[key] for key in everything if key[0] == name]
        assert max(times) - min(times) <= 1


def test_weights_replace_the_shares(mix):
    dataset = ShardDataset(mix, format="chat", cameras=[], weights={"video": 3, "stills": 1})
    names = [conversation["dataset"] for conversation in dataset]
    assert len(names) == len(stored(mix))
    assert shares_of(names) == pytest.approx({"video": 0.75, "stills": 0.25}, abs=0.01)


@pytest.mark.parametrize("style", ["torch", "huggingface"])
def test_by_index_the_shares_hold_and_no_sample_is_out_of_reach(style, mix):
    dataset = IndexedDataset(mix, cameras=[]) if style == "torch" else ShardDataset(mix, cameras=[]).to_huggingface()
    taken = list(map(identity, dataset.__getitems__(list(range(len(dataset))))))
    assert set(taken) == set(stored(mix))
    assert shares_of(name for name, _ in taken) == pytest.approx(SHARES, abs=0.005)


def test_without_set_epoch_a_large_dataset_is_still_read_to_its_end(mix):
    dataset = ShardDataset(mix, cameras=[])
    loader = loader_of(dataset, 2)
    everything = set(stored(mix))
    epochs = [set(identities(loader)) for _ in range(5)]
    assert epochs[0] != everything
    assert set.union(*epochs) == everything


def test_another_split_is_read_once(mix):
    assert sorted(map(identity, ShardDataset(mix, "val"))) == sorted(stored(mix, "val"))


@pytest.mark.parametrize("workers", [0, 2])
def test_resume_is_exact_and_needs_the_same_weights(workers, mix):
    def opened(**weights):
        return ShardDataset(mix, cameras=[], weights=weights, batch_size=8, rank=1, world_size=3)

    dataset = opened(video=1, stills=3)
    dataset.set_epoch(2)
    loader = loader_of(dataset, workers)
    whole = identities(loader)
    first = identities(itertools.islice(loader, 7))
    state = json.loads(json.dumps(dataset.state_dict(loader, 7)))
    resumed = opened(stills=6, video=2)
    resumed.load_state_dict(state)
    assert first + identities(loader_of(resumed, workers)) == whole
    with pytest.raises(RobobakeError, match="or weights"):
        opened(video=3, stills=1).load_state_dict(state)


def test_a_dataset_that_was_built_again_is_refused(mix, out):
    shutil.copytree(mix, out)
    (out / "stills/manifest.json").write_text(json.dumps(manifest(out / "stills") | {"fingerprint": "another"}))
    with pytest.raises(RobobakeError, match="stills is not the build that"):
        list(ShardDataset(out))


def test_lerobot_batches_have_masks_that_its_policies_read(mix):
    from lerobot.policies.molmoact2.modeling_molmoact2 import _mask_action_dim_tensor
    from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
    from lerobot.processor.converters import batch_to_transition, transition_to_batch

    dataset = ShardDataset(mix, format="lerobot")
    batch = dataset.collate(list(itertools.islice(dataset, 40)))
    names = batch["dataset"]
    assert set(names) == set(SHARES)
    assert batch["embodiment"] == [EMBODIMENTS[name] for name in names]
    for name, index, task in zip(names, batch["task_index"].tolist(), batch["task"]):
        assert manifest(mix / name)["tasks"][str(index)] == task

    batch = transition_to_batch(batch_to_transition(batch))
    config = SimpleNamespace(image_features=[BASE, SIDE], resize_imgs_with_padding=None, empty_cameras=0)
    _, masks = SmolVLAPolicy.prepare_images(SimpleNamespace(config=config), batch)
    for camera, mask in zip((BASE, SIDE), masks, strict=True):
        assert (batch[camera].dtype, batch[camera].shape) == (torch.uint8, (40, 3, 24, 32))
        assert mask.tolist() == [camera not in EMPTY_SLOTS[name] for name in names]
        assert mask.tolist() == (batch[camera].flatten(1).amax(1) > 0).tolist()
    kept = _mask_action_dim_tensor(torch.ones(40, 3, 8), batch["action_dim_is_pad"])
    assert kept[:, 0].tolist() == [[1] * ACTION_WIDTHS[name] + [0] * (8 - ACTION_WIDTHS[name]) for name in names]


def test_chat_shows_an_empty_slot_only_when_asked(mix):
    def black_pictures(**options):
        found = set()
        for conversation in ShardDataset(mix, "val", format="chat", **options):
            blocks = [block for message in conversation["messages"] for block in message["content"]]
            assert len(conversation["images"]) == blocks.count({"type": "image"}) > 0
            if not all(image.getbbox() for image in conversation["images"]):
                found.add(conversation["dataset"])
        return found

    assert black_pictures() == set()
    assert black_pictures(cameras=["side"]) == {"stills"}


def test_the_statistics_are_the_pooled_ones(mix):
    assert ShardDataset(mix).stats["action"]["mean"].tolist() == pytest.approx(manifest(mix)["stats"]["action"]["mean"])


def normalized_by_numpy(values, statistics, mode, width):
    mean, std, low, high = (np.array(statistics[name][:width]) for name in ("mean", "std", "q01", "q99"))
    expected = np.zeros(values.shape)
    real = values[..., :width]
    expected[..., :width] = (real - mean) / std if mode == "mean_std" else 2 * (real - low) / (high - low) - 1
    return expected


@pytest.mark.parametrize("mode", ["mean_std", "quantiles"])
@pytest.mark.parametrize(("format", "key"), [("raw", "action.npy"), ("lerobot", "action")])
def test_normalize_uses_each_embodiments_statistics_and_can_be_undone(mode, format, key, mix):
    statistics = manifest(mix)["embodiment_stats"]
    plain = ShardDataset(mix, format=format, cameras=[])
    dataset = ShardDataset(mix, format=format, cameras=[], normalize=mode)
    originals = list(itertools.islice(plain, 40))
    items = list(itertools.islice(dataset, 40))
    names = [item.get("json", item)["dataset"] for item in items]
    for name, original, item in zip(names, originals, items):
        values = np.asarray(original[key])
        expected = normalized_by_numpy(values, statistics[EMBODIMENTS[name]]["action"], mode, ACTION_WIDTHS[name])
        assert item[key].dtype == original[key].dtype
        np.testing.assert_allclose(item[key], expected, atol=1e-5)
        np.testing.assert_allclose(dataset.unnormalize(item)[key], values, atol=1e-4)

    batch = dataset.collate(items)
    restored = dataset.unnormalize(batch)
    for name, value in plain.collate(originals).items():
        if isinstance(value, torch.Tensor):
            torch.testing.assert_close(restored[name], value, atol=1e-4, rtol=0)
    predicted = dataset.unnormalize(batch[key], embodiment=[EMBODIMENTS[name] for name in names])
    for name, actions, original in zip(names, predicted, originals):
        real = slice(ACTION_WIDTHS[name])
        np.testing.assert_allclose(actions[:, real], original[key][:, real], atol=1e-4)


@pytest.mark.parametrize("mode", ["mean_std", "quantiles"])
def test_a_single_build_with_a_constant_and_a_seldom_changing_dimension(mode, mix, out):
    shutil.copytree(mix / "video", out)
    edited = manifest(out)
    statistics = edited["stats"]["action"]
    for name in ("min", "max", "mean", "q01", "q99"):
        statistics[name][0] = 2.5
    statistics["std"][0] = 1e-9
    statistics["q99"][1] = statistics["q01"][1]
    (out / "manifest.json").write_text(json.dumps(edited))

    dataset = ShardDataset(out, cameras=[], normalize=mode, shuffle=False)
    actions = np.stack([sample["action.npy"] for sample in dataset])
    originals = np.stack([sample["action.npy"] for sample in ShardDataset(out, cameras=[], shuffle=False)])
    assert not actions[..., [0, 6, 7]].any()
    originals[..., 0] = 2.5
    np.testing.assert_allclose(dataset.unnormalize(actions), originals, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda mix: ShardDataset(mix, normalize="quantile"), "Did you mean 'quantiles'"),
        (lambda mix: ShardDataset(mix, format="chat", normalize="mean_std"), "no numbers"),
        (lambda mix: ShardDataset(mix).unnormalize(torch.zeros(8), "so101"), "raw values"),
        (lambda mix: ShardDataset(mix, normalize="mean_std").unnormalize(torch.zeros(8)), "with `embodiment`"),
        (lambda mix: ShardDataset(mix, normalize="mean_std").unnormalize(torch.zeros(8), "so100"), "'so101'"),
        (lambda mix: ShardDataset(mix, normalize="mean_std").unnormalize(torch.zeros(6), "so101"), r"shape \(8,\)"),
        (lambda mix: ShardDataset(mix, normalize="mean_std").unnormalize(torch.zeros(8), ["so101"] * 8), "no batch"),
        (lambda mix: ShardDataset(mix, normalize="mean_std").unnormalize({"action": torch.zeros(8)}), "which dataset"),
    ],
)
def test_normalising_that_would_be_wrong_is_refused(call, words, mix):
    with pytest.raises(RobobakeError, match=words):
        call(mix)


def run_example(code):
    random.seed(0)
    variables = {"__name__": __name__}
    exec(code, variables)
    return variables


def test_the_documented_loop_gives_the_shares(mix, monkeypatch, capsys):
    monkeypatch.chdir(mix.parent)
    run_example(EXAMPLES["ShardDataset"])
    assert shares_of(capsys.readouterr().out.split()) == pytest.approx(SHARES, abs=0.01)


@pytest.mark.parametrize("reader", ["Energon", "datasets", "webdataset"])
def test_the_documented_lines_for_stock_readers_give_the_shares(reader, mix, monkeypatch):
    monkeypatch.chdir(mix.parent)
    drawn = itertools.islice(run_example(EXAMPLES[reader])["samples"], 2000)
    names = [sample.text[0] if reader == "Energon" else sample["json"]["dataset"] for sample in drawn]
    assert len(names) == 2000
    assert shares_of(names) == pytest.approx(SHARES, abs=0.035)  # three standard deviations


def test_the_card_has_the_documented_lines_and_they_run_in_its_folder(mix, monkeypatch):
    monkeypatch.chdir(mix)
    blocks = re.findall(r"(?s)```python\n(.*?)```", (mix / "README.md").read_text())
    for code, reader in zip(blocks, ["webdataset", "datasets"], strict=True):
        assert code.replace('Path(".")', 'Path("mix")').replace("'", '"') == EXAMPLES[reader]
        assert next(iter(run_example(code)["samples"]))["json"]["dataset"] in SHARES


def test_energon_reads_validation_once(mix, monkeypatch):
    monkeypatch.chdir(mix.parent)
    example = run_example(EXAMPLES["Energon"])
    energon = example["energon"]
    workers = energon.WorkerConfig.default_worker_config(0)
    dataset = energon.get_val_dataset(
        "mix/metadataset.yaml", batch_size=1, worker_config=workers, task_encoder=example["Encoder"]()
    )
    names = [batch.text[0] for batch in energon.get_loader(dataset)]
    assert Counter(names) == Counter(name for name, _ in stored(mix, "val"))


def test_no_stock_reader_joins_the_datasets_without_their_weights(mix):
    with pytest.raises(ValueError, match="Config name is missing"):
        datasets.load_dataset(str(mix), streaming=True)
    one = datasets.load_dataset(str(mix), "stills", split="val", streaming=True)
    assert sorted(map(identity, one)) == sorted(key for key in stored(mix, "val") if key[0] == "stills")
    with pytest.raises(Exception, match="wids_version"):
        wids.ShardListDataset(str(mix / "manifest.json"))
