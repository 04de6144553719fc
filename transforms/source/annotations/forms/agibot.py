"""AgiBot World, as its converters leave it: `action_config` in the episode table."""

from msgspec import Struct

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found


class _Action(Struct):
    start_frame: int
    end_frame: int
    action_text: str | None = None


class AgiBot(Form, frozen=True):
    """Each action is a subtask."""

    name = "agibot"
    episode_keys = ("action_config",)

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """Other projects use the same key without text, or with the task as its only span."""
        tasks = set(evidence.tasks.values())
        entries = {
            episode: actions
            for episode, actions in evidence.lists_with_text("action_config", "action_text").items()
            if len(actions) > 1 or actions[0]["action_text"] not in tasks
        }
        return Found(cls(), entries) if entries else None

    def read(self, episode: EpisodeView) -> Annotations:
        """Neighbours share a number, so an end is left out."""
        actions = checked(episode.entry or [], list[_Action])
        return Annotations(
            [episode.subtask(action.start_frame, action.end_frame, action.action_text) for action in actions]
        )
