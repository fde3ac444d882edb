"""Parses a CSV or TSV file as people save it, into columns of text."""

import collections
import csv
import io
import itertools
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from turboloader._util.errors import bad_file, listed

_DELIMITERS = ",;\t|"
_BLANK = " \t\xa0"
_SAMPLE_ROWS = 200


class Delimited(NamedTuple):
    table: Any  # Every column is text, without blanks at its ends.
    rows: NDArray[np.int64]  # These number the table's rows as a spreadsheet would show them.
    delimiter: str


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    row: int  # This counts from 1.
    lines: int  # The header ends after so many lines.
    agreement: float  # This share of the first rows has as many cells as the header.


def _find_header(text: str, delimiter: str) -> _Header | None:
    """Finds the first row that names every column which is in use. Any above it are a title."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for number, cells in enumerate(itertools.islice(reader, _SAMPLE_ROWS), 1):
            if any(cells := [cell.strip(_BLANK) for cell in cells]):
                rows.append((cells, number, reader.line_num))
    except csv.Error:  # A cell is longer than that module allows. The rows before it will do.
        pass
    if not rows:
        return None
    widths = collections.Counter(len(cells) for cells, _, _ in rows)
    width = max(widths, key=lambda each: (widths[each], each))
    full = [row for row in rows if len(row[0]) == width]
    in_use = [n for n in range(1, width) if 2 * sum(bool(x[n]) for x, _, _ in full) > len(full)]
    least = min(width, 2) if in_use else 1

    def is_header(cells: list[str]) -> bool:
        return all(cells[n] for n in in_use) and (cells[0] == "" or sum(map(bool, cells)) >= least)

    names, row, lines = next((each for each in full if is_header(each[0])), full[0])
    if not _stands_out(names, [cells for cells, number, _ in full if number > row]):
        # It may be a sample, whose width differs from that of the true header.
        names, row, lines = next(x for x in rows if x[1] == row or _may_be_header(x[0]))
    if not any(cell for cells, _, _ in full for cell in cells[len(names) :]):
        names = names + [""] * (width - len(names))  # Only the samples end with delimiters.
    below = [len(cells) for cells, number, _ in rows if number >= row]
    return _Header(delimiter, names, row, lines, below.count(len(names)) / len(below))


def _stands_out(names: list[str], below: list[list[str]]) -> bool:
    """Returns whether one of these is a word above a column of numbers or paths."""
    return any(
        re.fullmatch(r"[^0-9./\\]+", name)
        and any(cells)
        and all(re.search(r"[0-9./\\]", cell) for cell in cells if cell)
        for name, *cells in zip(names, *below, strict=True)
    )


def _may_be_header(cells: list[str]) -> bool:
    """A title is taken to be one cell, of more than a word."""
    return sum(map(bool, cells)) > 1 or (len(cells) == 1 and cells[0].isidentifier())


def _choose_header(text: str, path: str) -> _Header:
    headers = [each for x in _DELIMITERS if (each := _find_header(text, x)) is not None]
    if not headers:
        raise bad_file(path, "it is empty: expected a header with the names of the columns")
    # With a wrong delimiter, the true header is one cell, and some row below it is taken instead.
    split = [each for each in headers if len(each.names) > 1]
    return min(split, key=lambda x: (-x.agreement, x.row, -len(x.names))) if split else headers[0]


def parse(content: bytes, path: str) -> Delimited:
    if content.startswith(b"PK\3\4"):
        raise bad_file(path, "it is a zip file or a spreadsheet; unpack it, or save it as CSV")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise bad_file(path, f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    header = _choose_header(text[: 2**22], path)
    for _ in itertools.islice(lines := io.StringIO(text, newline=""), header.lines):
        pass
    table, skipped = _read_rows(lines.read().encode(), header, path)
    rows = np.delete(np.arange(table.num_rows + len(skipped)), skipped) + header.row + 1

    cells = [pc.utf8_trim(column.fill_null(""), _BLANK) for column in table.columns]
    is_filled = [np.asarray(pc.not_equal(column, "")) for column in cells]
    named = {}
    for number, name in enumerate(header.names):
        if name in named:
            raise bad_file(path, f"two columns are named {name!r}, in row {header.row}")
        if name or is_filled[number].any():
            named[name or f"column {number + 1}"] = cells[number]
    repeats = np.all([pc.equal(x, name) for x, name in zip(cells, header.names, strict=True)], 0)
    kept = np.any(is_filled, axis=0) & ~(repeats & (len(cells) > 1))  # Files may have been joined.
    if len(cells) == 1:  # A lone empty cell is written as "", so that it is no blank line.
        kept |= np.asarray(pc.equal(table.column(0), "").fill_null(False))
    return Delimited(pa.table(named).filter(kept), rows[kept], header.delimiter)


def _read_rows(content: bytes, header: _Header, path: str) -> tuple[Any, list[int]]:
    """Returns the rows below the header, and the places among them of blank ones that it omits."""
    names = [str(number) for number in range(len(header.names))]
    skipped, misfits = [], []

    def judge(row: Any) -> str:
        if row.text.strip(_BLANK + header.delimiter + "\x1a"):
            misfits.append(row)
        skipped.append(row.number - 1)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(content + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
        pyarrow.csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=judge,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    for row in misfits[:1]:
        raise bad_file(
            path,
            f"row {header.row + row.number} has {row.actual_columns} cell(s), but the header in "
            f"row {header.row} has {len(names)} ({listed(header.names, 5)}); put quotes around "
            f"a cell that holds {header.delimiter!r}, and remove rows that are no samples",
        )
    if content.count(b'"') % 2 and any(
        "\n" in (x[-1].as_py() or "") for x in table.columns if len(x)
    ):
        raise bad_file(path, f"a quote in row {header.row + table.num_rows} is never closed")
    return table, skipped
