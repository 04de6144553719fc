"""The Hub, as a server on loopback."""

import json
import os
import shutil
import subprocess

from tests.edits import edit_language_rows
from tests.slow.servers import SECRET, Hub
from tests.support import COMMAND, DATASETS, RECIPE, manifest, shards

NAME = "annotated_video"
FIRST_COMMIT = "a" * 40
LATER_COMMIT = "b" * 40


def test_a_hub_dataset_is_pinned_to_one_commit(clean, tmp_path, out):
    pushed = shutil.copytree(DATASETS / NAME, tmp_path / "pushed")
    edit_language_rows(pushed, "language_persistent", lambda row: row | {"content": "pushed"})
    with Hub({FIRST_COMMIT: DATASETS / NAME, LATER_COMMIT: pushed}) as hub:
        hub.after_first_look = LATER_COMMIT
        env = os.environ | {"HF_ENDPOINT": hub.url, "HF_TOKEN": SECRET, "HF_HOME": str(tmp_path / "home")}

        def build_from(url):
            words = ["build", url, out, "--recipe", RECIPE, "--name", NAME]
            return subprocess.run([*COMMAND, *words], env=env, capture_output=True, text=True)

        ran = build_from("hf://datasets/lab/cubes")
        assert ran.returncode == 0, ran.stderr
        assert {commit for _, commit, _ in hub.seen} == {FIRST_COMMIT}
        assert hub.main == LATER_COMMIT
        assert any(span for _, _, span in hub.seen)
        assert "a different build" in build_from("hf://datasets/lab/cubes").stderr
        assert "not on the Hub" in build_from("hf://datasets/lab/nothing").stderr
    assert shards(out) == shards(clean(NAME))
    assert manifest(out)["source"]["revision"] == FIRST_COMMIT
    assert SECRET not in json.dumps(manifest(out))
