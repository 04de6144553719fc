"""BEHAVIOR-1K: a JSON file of skills for each episode, which names objects by their ids in the simulator."""

import re

import msgspec
from msgspec import Struct

from robobake.transforms.source.annotations.episode_view import EpisodeView, checked, damaged
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.reader import Annotations, Form, Found
from robobake.transforms.source.meta.meta_files import read_again
from robobake.transforms.source.meta.path_templates import PathTemplate

_PATH = "annotation_path"
_EPISODES_PER_TASK = 10_000
_FILES_LOOKED_AT = 3
_MODEL_ID_LETTERS = 6
_TOP_FOLDER = re.compile(r"\w[\w.-]*(?=/)")


class _Skill(Struct):
    skill_description: list[str]
    frame_duration: list[int | tuple[int, int]]  # a pair, or a list of pairs
    object_id: list[list[str | list[str]]] = []


class _Document(Struct):
    skill_annotation: list[_Skill]


class Behavior(Form, frozen=True):
    """Each skill is a subtask, in a sentence that is made from it and its objects."""

    name = "behavior"
    episode_keys = (_PATH,)

    @classmethod
    def find(cls, evidence: Evidence) -> Found | None:
        """Only a few files are read here. Each worker reads those of its own episodes."""
        paths = _paths(evidence)
        if not paths:
            return None
        listed = {}
        for episode, path in paths.items():
            top = _TOP_FOLDER.match(path)
            if top and path in evidence.folder(top[0]).listing:
                listed[episode] = (evidence.folder(top[0]), path)
        if not listed:
            raise damaged(f"the files that {_PATH} names are missing. Fetch them")
        first_few = list(listed.values())[:_FILES_LOOKED_AT]
        if not any(b'"skill_annotation"' in folder.read_bytes(path) for folder, path in first_few):
            return None
        return Found(cls(), {episode: folder.use(path) for episode, (folder, path) in listed.items()})

    def read(self, episode: EpisodeView) -> Annotations:
        """Neighbours usually share a number, so an end is left out."""
        if episode.entry is None:
            raise damaged("the episode's file is missing")
        try:
            document = msgspec.json.decode(read_again(episode.dataset.store, episode.entry))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise damaged("the episode's file is not valid JSON") from None
        spans = []
        for skill in checked(document, _Document).skill_annotation:
            text = _describe(skill)
            spans += [episode.subtask(start, end, text) for start, end in _pairs(skill.frame_duration)]
        return Annotations(spans)


def _paths(evidence: Evidence) -> dict[int, str]:
    """In v3.0 the episode table has each path, since the episodes were numbered anew. Before, there is a template."""
    in_table = evidence.episode_column(_PATH)
    if in_table:
        return {episode: str(in_table[episode]) for episode in evidence.chosen if episode in in_table}
    text = evidence.info_entry(_PATH)
    if not isinstance(text, str):
        return {}
    template = PathTemplate(text, _PATH)
    return {
        episode: template.fill({"episode_index": episode, "episode_chunk": episode // _EPISODES_PER_TASK})
        for episode in evidence.chosen
    }


def _pairs(frames: list[int | tuple[int, int]]) -> list[tuple[int, int]]:
    is_one_pair = bool(frames) and isinstance(frames[0], int)
    return checked([frames] if is_one_pair else frames, list[tuple[int, int]])


def _describe(skill: _Skill) -> str:
    sentences = []
    for number, words in enumerate(skill.skill_description):
        objects = skill.object_id[number] if number < len(skill.object_id) else []
        sentences.append(_sentence(words, [name for name in map(_names, objects) if name]))
    return " and ".join(sentences)


def _sentence(skill: str, objects: list[str]) -> str:
    """`pick up from`, `tin` and `table` give "pick up tin from table"."""
    verb, _, last_word = skill.strip().rpartition(" ")
    if len(objects) > 1 and verb:
        return f"{verb} {objects[0]} {last_word} {' and '.join(objects[1:])}"
    return f"{skill.strip()} {' and '.join(objects)}".strip()


def _names(ids: str | list[str]) -> str:
    return " and ".join(dict.fromkeys(map(_name, [ids] if isinstance(ids, str) else ids)))


def _name(object_id: str) -> str:
    """`tea_tin_41` is a tea tin. `side_table_qzkwmv_0` is a side table, since furniture carries its model's id."""
    words = object_id.split("_")
    numbers = []
    while words and words[-1].isdigit():
        numbers.append(words.pop())
    has_one_digit = len(numbers) == 1 and len(numbers[0]) == 1
    if has_one_digit and len(words) > 1 and len(words[-1]) == _MODEL_ID_LETTERS and words[-1].isalpha():
        words.pop()
    return " ".join(words)
