"""What rendering tells the rest of a build about imported annotations: how many there were, and their tasks."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from robobake.schemas.hashing import hash63
from robobake.schemas.packing import pack, unpack
from robobake.transforms.output.folder import Folder
from robobake.transforms.source import Dataset
from robobake.transforms.source.annotations.merging import Tally
from robobake.transforms.source.annotations.reader import Form

_TASKS = "tasks"


def import_notes(dataset: Dataset, imported: Tally) -> Iterator[str]:
    """A note for each label file, column and form, with what it gave."""
    amounts: dict[str, list[str]] = defaultdict(list)
    for (origin, what), count in sorted(imported.items()):
        if count:
            amounts[origin].append(f"{count:,} {what}{'' if count == 1 else 's'}")
    forms = [reader.name for reader in dataset.readers if isinstance(reader, Form)]
    for origin in amounts:
        if origin not in forms:
            yield f"Imported from {origin}: {', '.join(amounts[origin])}."
    for form in forms:
        yield f"Imported from the {form} form: {', '.join(amounts[form]) or 'nothing'}. --no-import leaves it out."


def stage_tasks(folder: Folder, tasks: Collection[str]) -> None:
    """Keep imported tasks for the manifest. There may be one for every episode, too many to travel with the plan."""
    if tasks and not folder.is_settled():
        data = pack(sorted(tasks))
        folder.write(folder.in_run(f"{_TASKS}/{hash63(data):016x}"), data)


def with_staged_tasks(folder: Folder, table: dict[int, str]) -> dict[int, str]:
    """The task table, and after it the other tasks that this run staged, in alphabetical order."""
    staged: set[str] = set()
    for path in folder.store.list(folder.in_run(_TASKS)):
        staged.update(unpack(folder.store.read(path), list[str]))
    return table | dict(enumerate(sorted(staged - set(table.values())), start=max(table, default=-1) + 1))
