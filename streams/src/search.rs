//! Questions about what streams hold, and their answers.

use std::fmt;
use std::path::PathBuf;

use ripplestream_settings::Options;
use ripplestream_store::Stream;
use serde::Serialize;

/// What is looked for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Like {
    /// A pattern, with the name of the column that it was taken from if that is known.
    Values(Vec<f64>, Option<String>),
    /// The bytes of an image file.
    Image(Vec<u8>),
    /// A table with a pattern in it, or an image.
    File(PathBuf),
}

/// What a search ranks by.
#[derive(Clone, Copy, Debug)]
pub enum Question<'a> {
    /// The nearest to something come first.
    Similar(&'a Like),
    /// The stretches of so many items that are furthest from any other come first.
    Unusual(usize),
}

/// What a kind is asked.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The streams, each after the name that the answer is to use.
    pub streams: &'a [(String, Stream)],
    /// What they are ranked by.
    pub question: Question<'a>,
    /// How many matches are wanted. It is at least 1.
    pub k: usize,
    /// All of the caller's options, among which are the kind's own.
    pub options: &'a dyn Options,
}

/// A stretch of a series, or a frame.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Match {
    /// The name of its stream.
    pub stream: String,
    /// That of its first row, or the frame's number.
    pub offset: u64,
    /// When that is, unless the series has no times.
    pub time: Option<When>,
    /// From what was looked for, or else from the nearest other stretch or frame.
    pub distance: f64,
}

/// The time of a [`Match`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum When {
    /// A row's, in ISO 8601. It is in UTC if the series' times have a zone.
    Date(String),
    /// A frame's seconds into its stream.
    Seconds(f64),
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Date(date) => f.write_str(date),
            Self::Seconds(seconds) => write!(f, "{seconds:.3} s"),
        }
    }
}

/// The answer to a [`Search`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Matches {
    /// The best comes first.
    pub matches: Vec<Match>,
    /// For series, the column that was searched in the stream of the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// For series, how many rows each has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
}
