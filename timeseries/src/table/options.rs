//! The settings that settle what a table leaves ambiguous.

use ripplestream_cells::{DateOrder, TimeUnit};

use crate::{Error, Result};

/// How to read tables. Whatever is left unset is worked out from the files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The ASCII character between cells.
    pub delimiter: Option<char>,
    /// `.` or `,`.
    pub decimal: Option<char>,
    /// The line that holds the column names, from 1, or 0 if none does.
    pub header: Option<u64>,
    /// The time column's name, or `none`.
    pub time: Option<String>,
    /// Columns that are text, whatever they look like.
    pub text: Vec<String>,
    /// The unit of a time column that counts from 1970.
    pub time_unit: Option<TimeUnit>,
    /// The order of the fields in dates such as 01/02/2024.
    pub date_order: Option<DateOrder>,
}

impl ReadOptions {
    pub(super) fn check(&self) -> Result<()> {
        if self.delimiter.is_some_and(|delimiter| !delimiter.is_ascii() || "\"\r\n".contains(delimiter)) {
            return Err(Error::Usage(
                "the delimiter must be one ASCII character, and no quote or line break".into(),
            ));
        }
        if self.decimal.is_some_and(|mark| !".,".contains(mark)) {
            return Err(Error::Usage("the decimal mark must be '.' or ','".into()));
        }
        Ok(())
    }

    pub(super) fn is_text(&self, column: &str) -> bool {
        self.text.iter().any(|name| name.to_lowercase() == column.to_lowercase())
    }

    pub(super) fn has_no_time(&self) -> bool {
        self.time.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("none"))
    }
}
