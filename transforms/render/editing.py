"""Passing an episode's samples through the user's own function."""

import msgspec
from msgspec import structs

from robobake.recipes import Rendering
from robobake.schemas.errors import RecipeError
from robobake.schemas.findings import add
from robobake.schemas.sample import SampleJson
from robobake.transforms.job import EditSamples
from robobake.transforms.render.conversations import Conversations, sample_json
from robobake.transforms.source.rows.frames import Frames

_EDITABLE = ("messages", "message_streams", "target_message_indices")


def edit_conversations(edit: EditSamples, episode: int, frames: Frames, rendered: Conversations) -> Conversations:
    """Keep the samples that `edit` returns, with the messages that it gives them."""
    originals = {}
    for row, rendering in zip(rendered.rows, rendered.renderings):
        frame = int(frames.frame_index[row])
        sample = sample_json(rendering, episode, int(frames.index[row]), frame, float(frames.timestamp[row]))
        texts = {name: column[row] for name, column in frames.texts.items()}
        originals[frame] = (row, rendering, structs.replace(sample, features=texts) if texts else sample)

    # Frames share their conversations, so the function gets copies that it may change in place.
    copies = [_copy(sample) for _, _, sample in originals.values()]
    edited: dict[int, Rendering] = {}
    shared: dict[tuple[Rendering, bytes], Rendering] = {}
    for returned in edit(copies):
        sample = _checked(returned, episode)
        if sample.frame_index not in originals:
            raise _refusal(episode, f"returned frame {sample.frame_index}, which it was not given, or twice")
        row, rendering, original = originals.pop(sample.frame_index)
        changes = {name: getattr(sample, name) for name in _EDITABLE}
        if structs.replace(_copy(original), **changes) != sample:
            raise _refusal(episode, f"may change only {', '.join(_EDITABLE)}")
        key = (rendering, msgspec.json.encode(changes))
        edited[row] = shared.setdefault(key, structs.replace(rendering, **changes))

    add(rendered.counts.left_out, "by the edit function", len(originals))
    rows = sorted(edited)
    return Conversations(rows, [edited[row] for row in rows], rendered.counts)


def _copy(sample: SampleJson) -> SampleJson:
    return msgspec.json.decode(msgspec.json.encode(sample), type=SampleJson)


def _checked(returned: SampleJson, episode: int) -> SampleJson:
    try:
        sample = _copy(returned)
    except (TypeError, msgspec.ValidationError) as error:
        raise _refusal(episode, f"returned something that is not a sample ({error})") from None
    turns = range(len(sample.messages))
    if len(sample.message_streams) != len(turns) or not set(sample.target_message_indices) <= set(turns):
        reason = f"left frame {sample.frame_index} with message_streams or target_message_indices that do not fit"
        raise _refusal(episode, f"{reason} its messages")
    return sample


def _refusal(episode: int, reason: str) -> RecipeError:
    return RecipeError(f"Episode {episode}: the edit function {reason}.")
