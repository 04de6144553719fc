"""What a robot would know at a frame, worked out from a sample of `subtask_mem_vqa_speech` without the renderer."""

from tests.exports import plain_text


def live_arguments(record):
    """The branch and the values. Nothing of the target is among them."""
    stop = min(record["target_message_indices"], default=None)
    texts = [plain_text(message) for message in record["messages"][:stop]]

    def after(opening):
        return next((text.removeprefix(opening) for text in texts if text.startswith(opening)), None)

    values = {
        "low_level_execution": {"subtask": texts[0]},
        "memory_update": {"prior": after("Previous memory: "), "done": after("Completed subtask: ")},
        "user_interjection_response": {"interjection": texts[1] if texts[1:] else None},
        "ask_vqa_top": {"vqa_query": texts[0]},
        "ask_vqa_wrist": {"vqa_query": texts[0]},
    }
    return record["branch"] or "(task fallback)", {"task": record["task"], **values.get(record["branch"], {})}
