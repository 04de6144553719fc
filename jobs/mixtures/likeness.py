"""Every sample of a mixture has the same members and shapes, and its windows should span the same time."""

from collections.abc import Callable, Mapping, Sequence

from robobake.jobs.mixtures.found import Found
from robobake.jobs.mixtures.names import some_of
from robobake.jobs.mixtures.slots import Slots, as_written, short_name
from robobake.schemas.dataset import Feature
from robobake.schemas.settings import Settings, Window

_SAME_SECONDS = 1.01  # so that 29.97 and 30 frames a second count as one rate


def window_seconds(settings: Settings, fps: float) -> dict[str, float]:
    """How long each feature's window lasts, where a step lasts until the next. `action=0:48:3` at 30 fps is 1.6."""
    return {name: len(window.offsets) * abs(window.step) / fps for name, window in settings.windows.items()}


def check_pictures(datasets: Sequence[Found], slots: Slots) -> None:
    """Refuse a slot whose pictures differ in kind, size or format."""
    for slot in slots.blanks:
        _check_slot(slot, datasets, slots)
    if any(not blank.is_depth for blank in slots.blanks.values()):
        _require_alike(
            datasets,
            lambda dataset: dataset.options.settings.pictures.image_format,
            "the pictures differ in format",
            "Give `image-format` only in the top-level `options`.",
        )


def check_windows(datasets: Sequence[Found], settings: Mapping[str, Settings], slots: Slots) -> None:
    """Refuse windows that give unlike members. `settings` are each dataset's, with full keys."""
    for name in _windowed(settings):
        _check_window(name, datasets, settings, is_camera=name in slots.blanks)


def window_notes(datasets: Sequence[Found], settings: Mapping[str, Settings]) -> list[str]:
    """A note for each feature whose window lasts longer in some datasets than in others."""
    seconds = {dataset.name: window_seconds(settings[dataset.name], dataset.info.fps) for dataset in datasets}
    notes = []
    for name in _windowed(settings):
        if len(settings[datasets[0].name].windows[name].offsets) == 1:
            continue
        lengths = {dataset: by_feature[name] for dataset, by_feature in seconds.items()}
        shortest = min(lengths, key=lengths.__getitem__)
        longest = max(lengths, key=lengths.__getitem__)
        if lengths[longest] > lengths[shortest] * _SAME_SECONDS:
            notes.append(
                f"The window of {name} lasts from {lengths[shortest]:.3g} s in {shortest} "
                f"to {lengths[longest]:.3g} s in {longest}. Frame rates are never changed."
            )
    return notes


def _windowed(settings: Mapping[str, Settings]) -> list[str]:
    return sorted({name for of_dataset in settings.values() for name in of_dataset.windows})


def _check_slot(slot: str, datasets: Sequence[Found], slots: Slots) -> None:
    def picture(dataset: Found) -> Feature:
        camera = slots.filled[dataset.name].get(slot)
        return as_written(dataset.info.features[camera] if camera else slots.blanks[slot], dataset)

    _require_alike(
        [dataset for dataset in datasets if slot in slots.filled[dataset.name]],
        lambda dataset: "depth" if picture(dataset).is_depth else "colour",
        f"the slot {short_name(slot)!r} holds two kinds of picture",
        "Add a slot for depth to the top-level `cameras`, and fill it in each dataset's `cameras`.",
    )
    _require_alike(
        datasets,
        lambda dataset: "{}x{}".format(*picture(dataset).size),
        f"the pictures of the slot {short_name(slot)!r} differ in size",
        "Give one `size`, such as 224x224, in the top-level `options` alone.",
    )


def _check_window(name: str, datasets: Sequence[Found], settings: Mapping[str, Settings], *, is_camera: bool) -> None:
    way_out = "Give every dataset's `options` a `window` for it with as many steps, as 0:16 and 0:48:3 have."
    if is_camera:
        way_out = "A camera's offsets name its members, so give every dataset's `options` the same `window` for it."
    _require_alike(
        datasets,
        lambda dataset: _describe_window(settings[dataset.name].windows.get(name), is_camera=is_camera),
        f"the windows of {name} differ",
        f"{way_out} A dataset's own `window` replaces all the common ones.",
    )


def _describe_window(window: Window | None, *, is_camera: bool) -> str:
    if window is None:
        return "none"
    return f"offsets {list(window.offsets)}" if is_camera else f"{len(window.offsets)} steps"


def _require_alike(datasets: Sequence[Found], describe: Callable[[Found], str], problem: str, way_out: str) -> None:
    """The error has the line of the first dataset that differs from the first of all."""
    groups: dict[str, list[Found]] = {}
    for dataset in datasets:
        groups.setdefault(describe(dataset), []).append(dataset)
    if len(groups) < 2:
        return
    kinds = [f"{kind} ({some_of([dataset.name for dataset in group])})" for kind, group in groups.items()]
    first_to_differ = list(groups.values())[1][0]
    raise first_to_differ.listing.node.error(f"{problem}: {some_of(kinds)}. {way_out}")
