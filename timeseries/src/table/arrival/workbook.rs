//! A sheet of an Excel workbook, as CSV whose lines have the numbers of its rows.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};

use crate::error::list;
use crate::table::Progress;
use crate::table::records::at_line;
use crate::{Error, MAX_COLUMNS, Result};

/// The most rows that a sheet can have.
const MAX_ROWS: u32 = 1 << 20;

type Workbook = Xlsx<BufReader<File>>;

fn broken(error: calamine::XlsxError) -> Error {
    Error::Data(format!("it cannot be read as a workbook: {error}"))
}

pub(super) fn to_csv(
    path: &Path,
    sheet: Option<&str>,
    output: &mut impl Write,
    progress: Progress,
) -> Result<()> {
    let mut workbook = Workbook::new(BufReader::new(File::open(path)?)).map_err(broken)?;
    let Some(sheet) = choose(&mut workbook, sheet)? else { return Ok(()) };
    let mut width = 0;
    each_cell(&mut workbook, &sheet, |_, column, _| {
        width = width.max(column + 1);
        progress(0)
    })?;

    let mut writer = csv::Writer::from_writer(output);
    let (mut written, mut cells) = (0, vec![String::new(); width]);
    let mut finish_row = |cells: &mut Vec<String>| {
        writer.write_record(cells.iter_mut().map(std::mem::take)).map_err(io::Error::from)
    };
    each_cell(&mut workbook, &sheet, |row, column, text| {
        if row < written {
            return Err(at_line(u64::from(row) + 1, "the workbook has this row out of order"));
        }
        while written < row {
            finish_row(&mut cells)?;
            written += 1;
        }
        cells[column] = text;
        progress(0)
    })?;
    if width > 0 {
        finish_row(&mut cells)?;
    }
    Ok(writer.flush()?)
}

/// The sheet that is named, or else the only one that is shown and has anything in it. Beside one with numbers, a sheet
/// without any is taken for notes.
fn choose(workbook: &mut Workbook, wanted: Option<&str>) -> Result<Option<String>> {
    let sheets = workbook.sheets_metadata().to_vec();
    if let Some(wanted) = wanted {
        let found = sheets.iter().find(|sheet| sheet.name.to_lowercase() == wanted.to_lowercase());
        let names = || list(sheets.iter().map(|sheet| &sheet.name));
        let absent = || Error::Data(format!("there is no sheet {wanted:?}; the sheets are {}", names()));
        return found.map(|sheet| Some(sheet.name.clone())).ok_or_else(absent);
    }
    let (mut filled, mut numeric) = (Vec::new(), Vec::new());
    for sheet in
        sheets.into_iter().filter(|it| it.typ == SheetType::WorkSheet && it.visible == SheetVisible::Visible)
    {
        let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(broken)?;
        let is_number =
            |value: &DataRef| matches!(value, DataRef::Int(_) | DataRef::Float(_) | DataRef::DateTime(_));
        let first = std::iter::from_fn(|| cells.next_cell().transpose()).take(4 * MAX_COLUMNS);
        let are_numbers =
            first.map(|cell| Ok(is_number(cell.map_err(broken)?.get_value()))).collect::<Result<Vec<_>>>()?;
        filled.extend((!are_numbers.is_empty()).then(|| sheet.name.clone()));
        numeric.extend(are_numbers.contains(&true).then_some(sheet.name));
    }
    let mut tables = if numeric.is_empty() { filled } else { numeric };
    if tables.len() > 1 {
        return Err(Error::Data(format!(
            "it has several sheets: {}; say which with --sheet=NAME",
            list(tables)
        )));
    }
    Ok(tables.pop())
}

/// Gives `each` the row, the column and the text of every cell that has any.
fn each_cell(
    workbook: &mut Workbook,
    sheet: &str,
    mut each: impl FnMut(u32, usize, String) -> Result<()>,
) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(sheet).map_err(broken)?;
    while let Some(cell) = cells.next_cell().map_err(broken)? {
        let ((row, column), text) = (cell.get_position(), text(cell.get_value()));
        if text.is_empty() {
            continue;
        }
        if row >= MAX_ROWS || column as usize >= MAX_COLUMNS {
            return Err(at_line(
                u64::from(row) + 1,
                format!("it passes the limit of {MAX_COLUMNS} columns or {MAX_ROWS} rows"),
            ));
        }
        each(row, column as usize, text)?;
    }
    Ok(())
}

fn text(value: &DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) if number.abs() < 1e15 => number.to_string(),
        DataRef::Float(number) => format!("{number:e}"),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::DateTime(time) => spelled(time),
        DataRef::Error(error) => error.to_string(),
    }
}

/// A number of days that the sheet shows as a date, a time of day, both, or a length of time.
fn spelled(time: &ExcelDateTime) -> String {
    let days = time.as_f64();
    let clock = |hours: i64, minutes: i64, seconds: i64, milliseconds: i64| match milliseconds {
        0 => format!("{hours:02}:{minutes:02}:{seconds:02}"),
        _ => format!("{hours:02}:{minutes:02}:{seconds:02}.{milliseconds:03}"),
    };
    if !(0.0..3e6).contains(&days) {
        return days.to_string();
    }
    if time.is_duration() || days < 1.0 {
        let all = (days * 86_400_000.0).round() as i64;
        return clock(all / 3_600_000, all / 60_000 % 60, all / 1000 % 60, all % 1000);
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hours, minutes, seconds, milliseconds) => {
            format!(
                "{year:04}-{month:02}-{day:02} {}",
                clock(hours.into(), minutes.into(), seconds.into(), milliseconds.into())
            )
        }
    }
}
