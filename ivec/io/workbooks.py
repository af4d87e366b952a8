"""Reads the sheets of an Excel or OpenDocument workbook as rows of text."""

import datetime
import io
from typing import TYPE_CHECKING

from ivec.errors import IvecError
from ivec.io.files import StoredFile

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods are zip files, and .xls is an OLE file.


def is_workbook(data: bytes) -> bool:
    return data.startswith(_SIGNATURES)


def read_sheets(file: StoredFile, data: bytes) -> dict[str, list[list[str]]]:
    """Return the rows of each visible sheet, from its first row, by the sheet's name."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

    has_merged_cells = b"opendocument" not in data[:100]  # The library reads merged cells in Excel's formats only.
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            sheet.name: _rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=has_merged_cells))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except PasswordError:
        raise IvecError(f"{file} is protected by a password. Save a copy without one.") from None
    except CalamineError, OSError:
        raise IvecError(f"{file} is neither text nor a whole workbook. Save it again, as .xlsx or CSV.") from None


def _rows(sheet: CalamineSheet) -> list[list[str]]:
    rows = [[_cell_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    # A cell that is merged over several rows applies to each of them, but only the first stores its value.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


def _cell_text(cell: object) -> str:
    """Spell a cell as a CSV file would. A workbook stores every number as a float, even an id such as 303."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, str | int | float | datetime.date | datetime.time | datetime.timedelta):
        return str(cell).strip()
    return str(getattr(cell, "value", ""))  # The cell holds an error, such as #REF!.
