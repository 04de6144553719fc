"""The manual's `lerobot-train` commands, run by LeRobot's own entry point. All the runs share one process."""

import json
import multiprocessing
import shlex
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.jobs.mixtures.pair import write_mixture
from tests.slow.lerobot_train import runs
from tests.support import DATASETS, FRONT, attempt, records, run
from tests.test_docs import blocks

pytestmark = pytest.mark.usefixtures("inline")

NAME = "declared_types"
SOURCE = DATASETS / NAME
PNG = ("--image-format", "png", "--rephrase-tasks")
START, RESUME = (shlex.split(block.replace("\\\n", "")) for block in blocks("lerobot.md", "sh"))
BRIEFLY = shlex.split(
    "--steps=4 --batch_size=2 --num_workers=0 --save_checkpoint=false --trackio.enable=false --policy.device=cpu"
)
ACT = shlex.split("""
    --policy.chunk_size=20 --policy.n_action_steps=20 --policy.dim_model=16 --policy.n_heads=2
    --policy.dim_feedforward=16 --policy.n_encoder_layers=1 --policy.n_vae_encoder_layers=1
    --policy.pretrained_backbone_weights=null
""")
# VQ-BeT takes one camera, and looks at pictures only once it has trained its action codes.
VQBET_INPUTS = {FRONT: {"type": "VISUAL", "shape": [3, 96, 128]}, "observation.state": {"type": "STATE", "shape": [6]}}
VQBET = shlex.split(f"""
    --policy.type=vqbet --policy.n_obs_steps=3 --policy.n_vqvae_training_steps=1 --policy.gpt_n_layer=1
    --policy.gpt_input_dim=16 --policy.gpt_output_dim=16 --policy.gpt_hidden_dim=16 --policy.gpt_n_head=2
    --policy.vqvae_embedding_dim=8 --policy.offset_loss_weight=0 --policy.pretrained_backbone_weights=null
    --policy.input_features='{json.dumps(VQBET_INPUTS)}'
""")
LISTENER = ("--policy.type=listener", "--batch_size=16")


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), runs.set_up, (home,)) as executor:
        yield lambda function, *arguments: executor.submit(function, *arguments).result()


@pytest.fixture
def train(process, tmp_path):
    """Runs the first command. A later option replaces an earlier one."""
    numbers = count()

    def start(root, *options):
        places = [f"--dataset.root={root}", f"--output_dir={tmp_path}/run{next(numbers)}"]
        words = [*START[1:], *places, *BRIEFLY, *options]
        by_name = {word.partition("=")[0]: word for word in words}
        return process(runs.train, [START[0], *by_name.values()])

    return start


def column(steps, key):
    return [value for step in steps for value in step[key]]


def losses(steps):
    assert np.isfinite([step["loss"] for step in steps]).all()
    return [step["loss"] for step in steps]


def test_the_manuals_command_is_the_one_that_a_build_prints(out):
    summary = attempt(DATASETS / "edge_cases", out).out
    printed = summary[summary.index("lerobot-train") :].replace("\\\n", "").replace(str(out), "OUT")
    assert shlex.split(printed) == START


def test_act_has_the_losses_of_the_source_resumes_and_saves_a_checkpoint(train, process, clean, tmp_path):
    theirs = losses(train(SOURCE, *ACT))
    assert len(set(theirs)) == 4
    assert losses(train(clean(NAME, *PNG), *ACT, "--save_checkpoint=true", "--save_freq=2")) == theirs

    checkpoints = tmp_path / "run1/checkpoints"
    shutil.rmtree(checkpoints / "000004")
    resumed = process(runs.train, [word.replace("CHECKPOINT", str(checkpoints / "000002")) for word in RESUME])
    assert losses(resumed) == theirs[2:]
    action = process(runs.act_from, checkpoints / "000004/pretrained_model", SOURCE)
    assert len(action) == 6
    assert np.isfinite(action).all()
    shutil.rmtree(checkpoints)


def test_a_policy_with_a_camera_history_has_the_losses_of_the_source(train, clean):
    theirs = losses(train(SOURCE, *VQBET))
    assert losses(train(clean(NAME, *PNG), *VQBET)) == theirs
    assert losses(train(clean(NAME), *VQBET)) != theirs, "the losses must be able to tell JPEG from PNG"


def test_a_policy_with_the_rendering_step_gets_the_builds_messages(train, clean):
    held_out = ("--dataset.eval_split=0.2", "--eval_steps=4", "--dataset.episodes=[0,1]")
    assert train(clean(NAME, *PNG), *LISTENER, *held_out) == train(SOURCE, *LISTENER, *held_out)

    other_recipe = clean(NAME, "--recipe", "subtask")
    steps = train(other_recipe, *LISTENER)
    built = records(other_recipe)
    assert column(steps, "messages_rendered") == [built[index]["messages"] for index in column(steps, "index")]


def test_it_trains_on_a_strided_build_in_a_spawned_worker(train, clean):
    strided = clean(NAME, "--stride", "5")
    assert losses(train(strided, *ACT, "--num_workers=1")) == losses(train(strided, *ACT))


def test_an_epoch_of_a_mixture_has_its_shares_and_drops_each_episodes_last_frames(train, tmp_path, out):
    assert run("build", write_mixture(tmp_path), out).status == 0
    rows = pq.read_table(out / "meta/episodes").to_pylist()
    epoch = sum(max(row["length"] - 3, 0) for row in rows)
    steps = train(out, *LISTENER, f"--batch_size={epoch}", "--steps=1")
    assert len(set(column(steps, "index"))) == epoch
    drawn = Counter(rows[episode]["dataset"] for episode in column(steps, "episode_index"))
    assert drawn["stills"] / epoch == pytest.approx(0.75, abs=0.02)
    assert not np.any(column(steps, "action_is_pad"))
    assert len(losses(train(out, *ACT))) == 4


def test_it_trains_from_s3_in_a_forked_worker(train, clean, s3):
    built = clean(NAME, *PNG)
    url = s3.upload(built, "lerobot-train")
    options = f"--dataset.storage_options={json.dumps({'endpoint_url': s3.proxy.url})}"
    forked = ("--num_workers=1", "--dataloader_multiprocessing_context=fork", "--prefetch_factor=1")
    assert train(url, *LISTENER, "--batch_size=4", options, *forked) == train(built, *LISTENER, "--batch_size=4")
