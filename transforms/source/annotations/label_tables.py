"""A label file's rows as cells under standard names, whether it is CSV, TSV, JSON Lines or parquet."""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from robobake.schemas.errors import RobobakeError

MAX_LABELS = 1_000_000

_COLUMNS = ("episode", "text", "start", "end", "start_frame", "end_frame", "style", "camera", "question", "role")
_REQUIRED = ("episode", "text")
_SEPARATORS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 50
_MAX_UNPACKED_BYTES = 1 << 30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_UNIT_OF_SECONDS = re.compile(r"\s*[(\[](s|secs?|seconds|m?m:ss)[)\]]$")
_NO_VALUE = ("na", "n/a", "nan", "null", "none")  # as R, pandas and databases write it
_FAILED_FORMULA = re.compile(r"#(N/A|NAME\?|(DIV/0|REF|VALUE|NUM|NULL|SPILL|ERROR)!)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
# Ignoring a column with one of these names would put its labels at the wrong time.
_LOOKS_LIKE = {
    "start": re.compile(r"(start|begin).*|.*_start|from|time|frame|frame_index"),
    "end": re.compile(r"(end|stop)(_.*|time|frame)?|.*_end|to|until|duration"),
}


class LabelRow(Struct, frozen=True, gc=False):
    """A row that is not empty."""

    place: str  # such as `labels.csv, line 3`
    cells: dict[str, Any]  # those that hold something


class LabelTable(Struct, frozen=True):
    """All of one file."""

    rows: list[LabelRow]
    ignored_columns: list[str]


def label_error(place: str, reason: str) -> RobobakeError:
    """The error for a label file. Leaving episodes out is no way round it."""
    return RobobakeError(f"{place}: {reason}", "label")


def read_label_table(name: str, content: bytes) -> LabelTable:
    """The file's kind is told by its name's ending; any other than those of JSON Lines and parquet is CSV or TSV."""
    ending = os.path.splitext(name)[1].lower()
    if ending in _WORKBOOKS:
        raise label_error(name, "a workbook cannot be read. Save the sheet as CSV UTF-8.")
    if ending == ".parquet":
        records = _parquet_records(name, content)
    elif ending in (".jsonl", ".ndjson", ".json"):
        records = _json_records(name, _decoded(name, content))
    else:
        records = _separated_records(name, _decoded(name, content))
    return _table(name, records)


_Record = tuple[str, Iterable[tuple[str, Any]]]  # a place, and each cell with the name of its column


def _table(name: str, records: Iterable[_Record]) -> LabelTable:
    rows = []
    filled_columns: dict[str, None] = {}
    for place, named_cells in records:
        cells: dict[str, Any] = {}
        for header, stored in named_cells:
            column = _standard_name(header)
            value = _cell(column, stored)
            if value is None:
                continue
            filled_columns[column] = None
            if column not in _COLUMNS:
                continue
            if isinstance(value, str):
                _check_text(place, column, value)
            if cells.setdefault(column, value) != value:
                raise label_error(place, f"two columns give its {column}. Remove one of them.")
        if cells:
            rows.append(LabelRow(place, cells))
        if len(rows) > MAX_LABELS:
            raise label_error(name, f"it has more than the limit of {MAX_LABELS:,} labels. Split it.")
    ignored = [column for column in filled_columns if column not in _COLUMNS]
    for edge, pattern in _LOOKS_LIKE.items():
        lookalike = next(filter(pattern.fullmatch, ignored), None)
        if lookalike and edge not in filled_columns and f"{edge}_frame" not in filled_columns:
            way_out = f"Give it as `{edge}` in seconds or as `{edge}_frame`, or remove it."
            raise label_error(name, f"the column {lookalike!r} seems to say when a label should {edge}. {way_out}")
    if not rows:
        raise label_error(name, "it holds no labels. Each needs an `episode` and a `text`.")
    return LabelTable(rows, ignored)


@lru_cache(maxsize=1024)
def _standard_name(header: str) -> str:
    words = _UNIT_OF_SECONDS.sub("", header.strip().lower())
    name = re.sub(r"[\W_]+", "_", words).strip("_")
    spellings = {
        "episode_index": "episode",
        "episodeindex": "episode",
        "startframe": "start_frame",
        "endframe": "end_frame",
    }
    return spellings.get(name, name)


def _cell(column: str, value: Any) -> Any:
    """None for a cell that holds nothing."""
    if isinstance(value, float) and math.isnan(value):
        return None
    if not isinstance(value, str):
        return value
    # Text that looks the same should give the same tokens, wherever it was pasted from.
    text = unicodedata.normalize("NFC", value).replace("\N{NO-BREAK SPACE}", " ").strip()
    return None if not text or (column != "text" and text.lower() in _NO_VALUE) else text


def _check_text(place: str, column: str, text: str) -> None:
    if _FAILED_FORMULA.fullmatch(text):
        raise label_error(place, f"its {column} is {text}, from a formula that failed. Correct the cell.")
    control = _CONTROL_CHARACTER.search(text)
    if control:
        raise label_error(place, f"its {column} holds the control character {control[0]!r}. Remove it.")


def _decoded(name: str, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        way_out = 'Save it as UTF-8; in a spreadsheet, that is "CSV UTF-8".'
        raise label_error(f"{name}, line {line}", f"this is not UTF-8 text. {way_out}") from None


def _lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, it ends a line only where an editor would."""
    return io.StringIO(text, newline=None).readlines()


def _json_records(name: str, text: str) -> Iterator[_Record]:
    for number, line in enumerate(_lines(text), start=1):
        if not line.strip():
            continue
        place = f"{name}, line {number}"
        try:
            record = json.loads(line)  # unlike stricter parsers, it takes the NaN that Python writes
            msgspec.json.encode(record)  # refuses half a surrogate pair, which no shard could hold
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise label_error(place, 'this is not a JSON object. Write one on each line: {"episode": 0, "text": "..."}')
        yield place, record.items()


def _parquet_records(name: str, content: bytes) -> Iterator[_Record]:
    try:
        parquet = pq.ParquetFile(pa.BufferReader(content))
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        if sum(group.total_byte_size for group in groups) > _MAX_UNPACKED_BYTES:
            raise label_error(name, "it unpacks to more than the limit of 1 GiB. Split it.")
        records = (record for batch in parquet.iter_batches(use_threads=False) for record in batch.to_pylist())
        for number, record in enumerate(records, start=1):
            yield f"{name}, row {number}", record.items()
    except (pa.ArrowException, OSError, ValueError):
        raise label_error(name, "this is not a whole parquet file. Write or fetch it again.") from None


def _separated_records(name: str, text: str) -> Iterator[_Record]:
    lines = _lines(text)
    lines_above, separator, header = _find_header(name, lines)
    reader = csv.reader(lines[lines_above + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        place = f"{name}, line {lines_above + reader.line_num + 2}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            way_out = 'Put a cell that has quotes in quotes, and double those inside: "say ""stop""".'
            raise label_error(place, f"this row cannot be read ({error}). {way_out}") from None
        if cells is None:
            return
        is_comment = bool(cells) and cells[0].startswith("# ") and _standard_name(header[0]) == "episode"
        if is_comment or _is_header(cells):  # files that were joined repeat it
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            way_out = f"Name every column, and put quotes around a cell that holds {separator!r}."
            raise label_error(place, f"this row has more cells than the header. {way_out}")
        yield place, zip(header, cells)


def _find_header(name: str, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The number of lines above it, the separator, and its cells up to the last that has a name."""
    for lines_above, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER + 1)):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if _is_header(cells):
                last_named = max(position for position, cell in enumerate(cells) if cell.strip())
                return lines_above, separator, cells[: last_named + 1]
    raise label_error(
        name,
        "it has no header with the columns `episode` and `text`, separated by commas, semicolons, tabs or bars. "
        "Start it with a line such as: episode,start,end,text",
    )


def _is_header(cells: Sequence[str]) -> bool:
    if cells and cells[0].isdigit():  # the usual row, settled quickly
        return False
    return set(map(_standard_name, cells)).issuperset(_REQUIRED)
