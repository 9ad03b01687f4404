use std::fmt;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Text in columns, for a terminal or a notebook.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Table {
    /// The columns' titles.
    pub header: Vec<String>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// A table of these rows.
    pub fn new<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Self {
        Self { header: header.map(String::from).into(), rows: rows.into_iter().map(Vec::from).collect() }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = || [&self.header].into_iter().chain(&self.rows);
        let width = |column: usize| lines().map(|cells| cells[column].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.header.len()).map(width).collect();
        let padded = |(cell, width): (&String, &usize)| cell.clone() + &" ".repeat(width + 2 - cell.width());
        let line = |cells: &Vec<String>| {
            cells.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned()
        };
        f.write_str(&lines().map(line).collect::<Vec<_>>().join("\n"))
    }
}
