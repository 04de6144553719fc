"""Which camera of each dataset fills which slot of a mixture."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from robobake.jobs.mixtures.found import Found, Search
from robobake.jobs.mixtures.keys import find_key, unknown_key
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.written import text_of
from robobake.recipes.document import Node
from robobake.schemas.dataset import Feature, matching_keys
from robobake.schemas.reshaping import SLOT_PREFIX

_Filled = dict[str, str]  # a dataset's camera for each slot that it fills


class Slots(Struct, frozen=True):
    """The cameras of every sample."""

    blanks: dict[str, Feature]  # for each slot in order, the picture that stands in where it is empty
    filled: dict[str, _Filled]  # by dataset
    notes: list[str]


def resolve_slots(slots: Mapping[str, Node] | None, search: Search) -> Slots:
    """`slots` are those that the file lists. Without them, the cameras that all the datasets have are kept."""
    datasets = search.datasets
    if slots is None:
        shared = _shared_cameras(datasets)
        filled = {dataset.name: {camera: camera for camera in shared} for dataset in datasets}
        blanks = {camera: as_written(datasets[0].info.features[camera], datasets[0]) for camera in shared}
        way_out = "not every dataset has them in one size. To keep them, add `cameras`, or `size` under `options`"
        return Slots(blanks, filled, _left_out_notes(datasets, filled, way_out))

    filled = {dataset.name: _fill(dataset, slots) for dataset in datasets}
    notes = _absent_camera_notes(search)
    blanks = {slot: _blank(slot, node, search, filled) for slot, node in slots.items()}
    if slots:
        notes += _left_out_notes(datasets, filled, "they fill no slot. To keep one, name it in its dataset's `cameras`")
        all_black = [name for name, cameras in filled.items() if not cameras]
        if all_black:
            notes.append(f"Every picture is black in {some_of(all_black)}, where no camera fills a slot.")
    return Slots(blanks, filled, notes)


def as_written(camera: Feature, dataset: Found) -> Feature:
    """The kind and size of a camera's pictures in the samples, and nothing else of it."""
    return _picture(dataset.options.settings.pictures.fit(*camera.size), is_depth=camera.is_depth)


def short_name(slot: str) -> str:
    """A slot as the file calls it."""
    return slot.removeprefix(SLOT_PREFIX)


def _picture(size: tuple[int, int], *, is_depth: bool) -> Feature:
    width, height = size
    if is_depth:
        return Feature("video", (height, width, 1), info={"is_depth_map": True})
    return Feature("video", (height, width, 3))


def _shared_cameras(datasets: Sequence[Found]) -> list[str]:
    written = []
    for dataset in datasets:
        for node in dataset.listing.cameras.values():
            raise node.error("a dataset's `cameras` fills slots, and the file has none. Add a top-level `cameras`.")
        written.append({name: as_written(dataset.info.features[name], dataset) for name in dataset.info.cameras})
    return [name for name, picture in written[0].items() if all(other.get(name) == picture for other in written)]


def _fill(dataset: Found, slots: Mapping[str, Node]) -> _Filled:
    chosen = _chosen_cameras(dataset, slots)
    free_cameras = [camera for camera in dataset.info.cameras if camera not in chosen.values()]
    filled = {}
    for slot in slots:
        camera = chosen[slot] if slot in chosen else _namesake(slot, free_cameras, dataset)
        if camera in free_cameras:
            free_cameras.remove(camera)
        if camera:
            filled[slot] = camera
    return filled


def _chosen_cameras(dataset: Found, slots: Mapping[str, Node]) -> dict[str, str | None]:
    """What the dataset's `cameras` says, where None leaves a slot empty. A camera that it lacks is passed over."""
    chosen: dict[str, str | None] = {}
    for name, node in dataset.listing.cameras.items():
        slot = SLOT_PREFIX + short_name(name)
        if slot not in slots:
            mistake = unknown_key("slot", name, [short_name(key) for key in slots])
            raise node.error(f"{mistake} Write `SLOT: CAMERA`, with a slot of the top-level `cameras`.")
        if slot in chosen:
            raise node.error(f"the slot {short_name(slot)!r} is filled twice. Remove one.")
        if node.value is None:
            chosen[slot] = None
            continue
        camera = find_key(text_of(node, f"the camera for {name!r}"), dataset.info.cameras, node)
        if camera is None:
            continue
        if camera in chosen.values():
            raise node.error(f"{camera} fills two slots. Keep it in one.")
        chosen[slot] = camera
    return chosen


def _namesake(slot: str, cameras: Sequence[str], dataset: Found) -> str | None:
    if slot in cameras:
        return slot
    name = short_name(slot)
    matches = matching_keys(name, cameras)
    if len(matches) > 1:
        raise dataset.listing.node.error(
            f"{' or '.join(matches)} of {dataset.name} could fill the slot {name!r}. "
            f"Choose, as in `cameras: {{{name}: {matches[0]}}}`."
        )
    return matches[0] if matches else None


def _absent_camera_notes(search: Search) -> list[str]:
    """Some of a pattern's matches may lack a camera that it names. If all of them do, the name is a mistake."""
    by_key: dict[str, list[Found]] = {}
    for dataset in search.datasets:
        by_key.setdefault(dataset.listing.key, []).append(dataset)
    notes = []
    for key, group in by_key.items():
        for node in group[0].listing.cameras.values():
            if node.value is None:
                continue
            lacking = [dataset.name for dataset in group if not matching_keys(node.value, dataset.info.cameras)]
            if len(lacking) == len(group):
                cameras = dict.fromkeys(camera for dataset in group for camera in dataset.info.cameras)
                raise node.error(f"{key}: " + unknown_key("camera", node.value, cameras))
            if lacking:
                notes.append(f"The camera {node.value!r}, which {key} names, is not in {some_of(lacking)}.")
    return notes


def _blank(slot: str, node: Node, search: Search, filled: Mapping[str, _Filled]) -> Feature:
    for dataset in search.datasets:
        camera = filled[dataset.name].get(slot)
        if camera:
            return as_written(dataset.info.features[camera], dataset)
    size = search.datasets[0].options.settings.pictures.size
    if search.broken and size:  # one of those may fill it, and the others need not wait
        return _picture(size, is_depth=False)
    name = short_name(slot)
    message = f"no dataset fills the slot {name!r}. Remove it, or give a dataset `cameras: {{{name}: CAMERA}}`."
    if search.broken:
        broken, problem = next(iter(search.broken.items()))
        raise node.error(f"{message} Perhaps {broken} would, which cannot be read: {problem.message}")
    cameras = dict.fromkeys(short_name(camera) for dataset in search.datasets for camera in dataset.info.cameras)
    raise node.error(f"{message} The datasets' cameras are: {some_of(list(cameras)) or 'none'}.")


def _left_out_notes(datasets: Sequence[Found], filled: Mapping[str, _Filled], reason: str) -> list[str]:
    left_out = []
    for dataset in datasets:
        cameras = [short_name(name) for name in dataset.info.cameras if name not in filled[dataset.name].values()]
        if cameras:
            left_out.append(f"{dataset.name} ({some_of(cameras)})")
    return [f"Cameras of {some_of(left_out)} are left out, since {reason}."] if left_out else []
