"""What runs in the trainer's process. LeRobot is imported there, once its folders are set."""

import os
import sys
from importlib.metadata import entry_points
from unittest import mock

_NOTED = ("index", "episode_index", "action_is_pad", "messages_rendered", "message_streams", "target_message_indices")


def set_up(home):
    os.environ.update(HF_HOME=str(home), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")


def train(words):
    """Call the command's entry point, and give each step's loss and some of the batch that the policy got."""
    from lerobot.scripts import lerobot_train

    import tests.slow.lerobot_train.listener  # noqa: F401

    steps = []
    update_policy = lerobot_train.update_policy

    def watched(metrics, policy, batch, *arguments, **options):
        result = update_policy(metrics, policy, batch, *arguments, **options)
        noted = {key: batch[key] for key in _NOTED if key in batch}
        plain = {key: values if isinstance(values, list) else values.tolist() for key, values in noted.items()}
        steps.append(plain | {"loss": metrics.loss.val})
        return result

    main = entry_points(group="console_scripts")[words[0]].load()
    with mock.patch.object(lerobot_train, "update_policy", watched), mock.patch.object(sys, "argv", words):
        main()
    return steps


def act_from(checkpoint, source):
    """The action that a saved ACT policy takes on the first frame of a dataset, with nothing of robobake's."""
    from lerobot.datasets import LeRobotDataset
    from lerobot.policies import make_pre_post_processors
    from lerobot.policies.act.modeling_act import ACTPolicy

    policy = ACTPolicy.from_pretrained(checkpoint)
    before, after = make_pre_post_processors(policy.config, pretrained_path=checkpoint)
    frame = LeRobotDataset("local/source", root=source)[0]
    observation = {key: frame[key] for key in policy.config.input_features}
    return after(policy.select_action(before(observation)))[0].tolist()
