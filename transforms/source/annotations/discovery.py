"""Finding a dataset's annotations as it is opened."""

from collections.abc import Collection, Iterator

from msgspec import structs

from robobake.schemas.dataset import Episode
from robobake.schemas.errors import EnvironmentalError, RobobakeError, unknown
from robobake.schemas.settings import Settings
from robobake.transforms.source.annotations.evidence import Evidence
from robobake.transforms.source.annotations.forms import FORMS
from robobake.transforms.source.annotations.label_reader import Labels
from robobake.transforms.source.annotations.reader import Found
from robobake.transforms.source.annotations.spans import KNOWN_STYLES
from robobake.transforms.source.annotations.text_columns import TextColumns
from robobake.transforms.source.annotations.unread import unread_notes
from robobake.transforms.source.dataset import Dataset, Source
from robobake.transforms.source.meta.metadata import Metadata


def episode_keys(settings: Settings) -> frozenset[str]:
    """The columns of the episode table that `with_annotations` needs."""
    return frozenset(key for form in FORMS for key in form.episode_keys if settings.imports)


def with_annotations(source: Source, metadata: Metadata) -> Source:
    """The source with its readers, and each episode with what they found for it."""
    evidence = Evidence(source, metadata)
    found = list(_asked_for(source, evidence))
    if source.settings.imports:
        found += _known_forms(evidence)
        evidence.notes += unread_notes(source.dataset, evidence, [one.reader for one in found])
    readers = tuple(one.reader for one in found)
    notes = (*source.dataset.notes, *evidence.notes)
    with_entries = [one for one in found if one.entries]
    return structs.replace(
        source,
        dataset=structs.replace(source.dataset, readers=readers, notes=notes),
        episodes=[_with_entries(episode, with_entries) for episode in source.episodes],
        files=[*source.files, *evidence.used_files],
        folders=[*source.folders, *evidence.used_folders],
    )


def check_styles(dataset: Dataset, recipe_styles: Collection[str]) -> None:
    """Refuse a style that neither robobake nor the recipe knows."""
    for reader in dataset.readers:
        for style, place in reader.doubtful_styles.items():
            if style not in recipe_styles:
                mistake = unknown("style", style, sorted({*KNOWN_STYLES, *recipe_styles}))
                raise RobobakeError(f"{place}: {mistake} A style of your own needs a --recipe that binds it.")


def _asked_for(source: Source, evidence: Evidence) -> Iterator[Found]:
    if source.settings.annotations:
        yield Labels.of(source, evidence)
    if source.settings.language:
        yield Found(TextColumns.of(source.settings.language, source.dataset))


def _known_forms(evidence: Evidence) -> Iterator[Found]:
    for form in FORMS:
        try:
            found = form.find(evidence)
        except EnvironmentalError:
            raise  # it may pass, and the same command would then give other samples
        except RobobakeError as error:
            evidence.notes.append(f"The dataset's {form.name} annotations were not read: {error.message.rstrip('.')}.")
            continue
        if found:
            yield found


def _with_entries(episode: Episode, found: list[Found]) -> Episode:
    if not found:
        return episode
    entries = {one.reader.name: one.entries[episode.index] for one in found if episode.index in one.entries}
    return structs.replace(episode, annotations=entries)
