//! The settings that settle what a table leaves ambiguous.

use encoding_rs::Encoding;
use ripplestream_cells::{DateOrder, TimeUnit};
use ripplestream_settings::{Fault, Given, Options};

use crate::{Error, Result};

/// How to read tables. Whatever is left unset is worked out from the files.
#[derive(Clone, Debug, Default, Options)]
#[options(heading = "Tables")]
#[non_exhaustive]
pub struct ReadOptions {
    /// Keep this column as text, though it looks like numbers.
    #[option(value = "COLUMN")]
    pub text: Vec<String>,
    /// The time column, or `none`.
    #[option(value = "COLUMN")]
    pub time: Option<String>,
    /// The unit of times that count from 1970: s, ms, us or ns.
    #[option(value = "UNIT")]
    pub time_unit: Option<TimeUnit>,
    /// The order of dates such as 01/02/2024: dmy, mdy or ymd.
    #[option(value = "ORDER")]
    pub date_order: Option<DateOrder>,
    /// The ASCII character between cells, or `tab`.
    #[option(value = "CHAR", with = delimiter)]
    pub delimiter: Option<char>,
    /// The decimal mark: `.` or `,`.
    #[option(value = "CHAR")]
    pub decimal: Option<char>,
    /// The line that holds the column names, from 1, or 0 if none does.
    #[option(value = "LINE")]
    pub header: Option<u64>,
    /// The encoding of text that is not UTF-8, such as windows-1252.
    #[option(value = "NAME", with = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The sheet of a workbook that has several.
    #[option(value = "NAME")]
    pub sheet: Option<String>,
}

fn encoding(given: Given) -> ripplestream_settings::Result<&'static Encoding> {
    let unknown = || Fault::new("give an encoding such as windows-1252, shift_jis or utf-16le");
    Encoding::for_label_no_replacement(given.text()?.as_bytes()).ok_or_else(unknown)
}

fn delimiter(given: Given) -> ripplestream_settings::Result<char> {
    if ["tab", "\\t"].contains(&given.text()?) { Ok('\t') } else { given.parsed() }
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
