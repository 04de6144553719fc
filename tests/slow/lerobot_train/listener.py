"""A policy of one layer that has LeRobot's rendering step, a camera history and frames that it drops."""

from dataclasses import dataclass, field

import torch
from lerobot.configs import NormalizationMode, PreTrainedConfig
from lerobot.datasets import TrainingRecipe
from lerobot.optim import AdamConfig
from lerobot.policies.pretrained import PreTrainedPolicy
from lerobot.processor import (
    RenderTrainingMessagesStep,
    make_default_policy_processor_steps,
    make_policy_processor_pipelines,
)

from robobake.recipes import load_recipe
from tests.support import RECIPE


@PreTrainedConfig.register_subclass("listener")
@dataclass
class ListenerConfig(PreTrainedConfig):
    drop_n_last_frames: int = 3
    normalization_mapping: dict[str, NormalizationMode] = field(default_factory=dict)

    observation_delta_indices = property(lambda self: [-1, 0])
    action_delta_indices = property(lambda self: [0, 1, 2, 3])
    reward_delta_indices = property(lambda self: None)

    def get_optimizer_preset(self):
        return AdamConfig()

    def get_scheduler_preset(self):
        return None

    def validate_features(self):
        pass


class ListenerPolicy(PreTrainedPolicy):
    config_class = ListenerConfig
    name = "listener"

    def __init__(self, config, **_):
        super().__init__(config)
        self.layer = torch.nn.Linear(config.robot_state_feature.shape[0], config.action_feature.shape[0])

    def forward(self, batch):
        return (self.predict_action_chunk(batch) - batch["action"]).square().mean(), {}

    def predict_action_chunk(self, batch):
        return self.layer(batch["observation.state"][:, -1:])

    def select_action(self, batch):
        return self.predict_action_chunk(batch)[:, 0]

    def get_optim_params(self):
        return self.parameters()

    def reset(self):
        pass


def make_listener_pre_post_processors(config, dataset_stats=None):
    steps = make_default_policy_processor_steps(config, dataset_stats)
    rendering = RenderTrainingMessagesStep(TrainingRecipe.from_dict(load_recipe(RECIPE).definition))
    return make_policy_processor_pipelines(
        input_steps=[rendering, steps.rename_observations, steps.add_batch_dim, steps.to_device, steps.normalize],
        output_steps=[steps.unnormalize, steps.to_cpu],
    )
