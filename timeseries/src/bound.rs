//! How far a value may move, as the user states it.

use std::fmt;
use std::str::FromStr;

use ripplestream_settings::{Fault, Given, Value};
use serde::{Deserialize, Serialize};

use crate::error::list;
use crate::{Error, Result};

/// How far a value that is read back may be from the value that was written.
///
/// It parses from text such as `0.5` or `2%`. The default is 0, which is lossless.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Bound {
    /// In the column's own unit.
    Absolute(f64),
    /// As a share of the value written: 0.02 is 2%.
    Relative(f64),
}

impl Bound {
    /// Every bit is kept.
    pub const EXACT: Self = Self::Absolute(0.0);

    /// Fails if it is negative, not finite, or a share of 100% or more.
    pub fn checked(self) -> Result<Self> {
        match self {
            _ if self.is_exact() => Ok(Self::EXACT),
            Self::Absolute(error) if error.is_finite() && error > 0.0 => Ok(self),
            Self::Relative(share) if share > 0.0 && share < 1.0 => Ok(self),
            _ => Err(not_a_bound(&self.to_string())),
        }
    }

    pub(crate) fn is_exact(self) -> bool {
        matches!(self, Self::Absolute(0.0) | Self::Relative(0.0))
    }

    /// How far this value may move.
    #[inline]
    pub(crate) fn at(self, value: f64) -> f64 {
        match self {
            Self::Absolute(error) => error,
            Self::Relative(share) => share * value.abs(),
        }
    }

    pub(crate) fn times(self, factor: f64) -> Self {
        match self {
            Self::Absolute(error) => Self::Absolute(error * factor),
            Self::Relative(share) => Self::Relative(share * factor),
        }
    }

    /// Whether whatever meets this bound meets the other.
    pub fn is_within(self, other: Self) -> bool {
        match (self, other) {
            (Self::Absolute(a), Self::Absolute(b)) | (Self::Relative(a), Self::Relative(b)) => a <= b,
            _ => self.is_exact(),
        }
    }
}

impl Default for Bound {
    fn default() -> Self {
        Self::EXACT
    }
}

fn not_a_bound(text: &str) -> Error {
    Error::Usage(format!(
        "{text:?} is not an error bound; give a number of 0 or more, such as 0.5, or a share below 100%, such as 2%"
    ))
}

impl FromStr for Bound {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bound = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().map(|percent: f64| Self::Relative(percent / 100.0)),
            None => text.trim().parse().map(Self::Absolute),
        };
        bound.map_err(|_| not_a_bound(text))?.checked()
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absolute(error) => write!(f, "{error}"),
            Self::Relative(share) => {
                // 0.07 times 100 is not quite 7.
                let percent: f64 = format!("{:.12e}", share * 100.0).parse().unwrap_or(f64::NAN);
                write!(f, "{percent}%")
            }
        }
    }
}

/// The bounds of a table's columns. A column that has none is stored exactly.
///
/// The core's requests hold them as JSON, so the names of the fields are part of the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(rename = "bare")]
    sole: Option<Bound>,
    named: Vec<(String, Bound)>,
}

impl Bounds {
    /// Sets the bound of a column, or with `*` of every numeric column that is not named.
    #[must_use]
    pub fn with(mut self, column: impl Into<String>, bound: Bound) -> Self {
        let column = column.into();
        self.named.retain(|(earlier, _)| *earlier != column);
        self.named.push((column, bound));
        self
    }

    /// Sets the bound that names no column.
    #[must_use]
    pub fn with_bare(self, bound: Bound) -> Self {
        Self { sole: Some(bound), ..self }
    }

    /// Adds a bound written as `COLUMN=E`, `*=E`, or a bare `E` for a table's only numeric column.
    pub fn with_text(self, text: &str) -> Result<Self> {
        match text.rsplit_once('=') {
            Some((column, bound)) => Ok(self.with(column.trim(), bound.parse()?)),
            None => Ok(self.with_bare(text.parse()?)),
        }
    }

    /// Reads an option: a bound, a map of them by column, or texts for [`with_text`](Self::with_text). The keys of
    /// maps within a map are joined by dots.
    pub fn read(given: Given) -> ripplestream_settings::Result<Self> {
        given.items().try_fold(Self::default(), |bounds, item| bounds.with_value(None, item.value))
    }

    fn with_value(self, column: Option<String>, value: &Value) -> ripplestream_settings::Result<Self> {
        if let Value::Map(entries) = value {
            return entries.iter().try_fold(self, |bounds, (key, value)| {
                let name = column.as_ref().map_or(key.clone(), |outer| format!("{outer}.{key}"));
                bounds.with_value(Some(name), value)
            });
        }
        let advice = r#"give a bound such as 0.5 or "2%", or one for each column"#;
        let text = value.given().text().map_err(|_| Fault::new(advice))?;
        match column {
            Some(column) => text.parse().map(|bound| self.with(column, bound)),
            None => self.with_text(text),
        }
        .map_err(Fault::new)
    }

    /// The bound that names no column.
    pub fn bare(&self) -> Option<Bound> {
        self.sole
    }

    /// The others, each after its column or `*`.
    pub fn named(&self) -> &[(String, Bound)] {
        &self.named
    }

    /// Whether the user named this column, and so takes it for a number.
    pub(crate) fn names(&self, column: &str) -> bool {
        self.named.iter().any(|(name, bound)| name.eq_ignore_ascii_case(column) && !bound.is_exact())
    }

    /// The bound of each column, given each one's name and whether it can take one.
    pub(crate) fn resolve(&self, columns: &[(&str, Fitness)]) -> Result<Vec<Bound>> {
        let numeric =
            || columns.iter().filter(|(_, fitness)| *fitness == Fitness::Number).map(|(name, _)| name);
        let mut others = self.named.iter().rfind(|(name, _)| name == "*").map(|(_, bound)| *bound);
        if let Some(bound) = self.sole.filter(|bound| !bound.is_exact()) {
            if let (Some(first), true) = (numeric().next(), numeric().count() > 1) {
                return Err(Error::Usage(format!(
                    "a bare error of {bound} would blur all of {}; name each column, as in '{first}={bound}', or say '*={bound}' for all",
                    list(numeric())
                )));
            }
            if columns.iter().all(|(_, fitness)| matches!(fitness, Fitness::Other | Fitness::Time)) {
                return Err(Error::Usage(format!(
                    "an error of {bound} is given, and no column holds measurements"
                )));
            }
            others = Some(bound);
        }
        let default = |(_, fitness): &(&str, Fitness)| {
            others.filter(|_| *fitness == Fitness::Number).unwrap_or_default()
        };
        let mut bounds: Vec<Bound> = columns.iter().map(default).collect();
        for (name, bound) in self.named.iter().filter(|(name, _)| name != "*") {
            let column = find_column(columns.iter().map(|(name, _)| *name), name)?;
            match columns[column].1 {
                Fitness::Number | Fitness::Time => bounds[column] = *bound,
                Fitness::Other if !bound.is_exact() => {
                    return Err(Error::Usage(format!(
                        "column {name:?} holds no measurements in integers or floats, so it takes no error bound"
                    )));
                }
                _ => {}
            }
        }
        bounds.into_iter().map(Bound::checked).collect()
    }
}

/// The bound of a table's only numeric column.
impl From<Bound> for Bounds {
    fn from(bound: Bound) -> Self {
        Self { sole: Some(bound), named: Vec::new() }
    }
}

/// As the flags give them, with spaces between.
impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = self.named.iter().map(|(name, bound)| format!("{name}={bound}"));
        f.write_str(&self.sole.iter().map(Bound::to_string).chain(named).collect::<Vec<_>>().join(" "))
    }
}

/// Whether a column can take a bound.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fitness {
    Number,
    /// Numbers that are called the time, in a table with no other. They take a bound only by name.
    Time,
    /// It has no values, so any bound is met.
    Empty,
    Other,
}

/// Finds a column by its name, in any letter case if the exact name is not there.
pub fn find_column<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Result<usize> {
    let exact = names.clone().position(|name| name == wanted);
    let found = exact.or_else(|| names.clone().position(|name| name.to_lowercase() == wanted.to_lowercase()));
    found
        .ok_or_else(|| Error::Data(format!("there is no column {wanted:?}; the columns are {}", list(names))))
}
