//! The tables that a query may name.

#[cfg(feature = "video")]
mod footage;
mod listed;
mod streams;
mod summaries;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::Expr;
use ripplestream_errors::{Error, Result};
use ripplestream_series::pieces::schemas;
use ripplestream_store::Observer;

use crate::catalog::Named;
use crate::series::{Fleet, SeriesTable};
use crate::{Catalog, Options};

const SERIES: &str = "series";
const VIDEO: &str = "video";

/// Those of one run of a query.
pub(crate) struct Tables {
    pub catalog: Catalog,
    pub options: Options,
    pub notices: Arc<Notices>,
}

pub(crate) struct Table {
    pub provider: Arc<dyn TableProvider>,
    /// The names of its columns that may have capitals.
    pub spellings: Vec<String>,
}

impl Table {
    fn of(provider: impl TableProvider) -> Self {
        Self { provider: Arc::new(provider), spellings: Vec::new() }
    }

    fn spelled_as(self, fleet: &Fleet) -> Self {
        Self { spellings: fleet.columns.iter().map(|column| column.name.clone()).collect(), ..self }
    }
}

impl Tables {
    pub const FUNCTIONS: [&str; 7] =
        ["series", "streams", "columns", "tags", "summaries", "frames", "objects"];

    pub fn new(catalog: &Catalog, options: &Options) -> Self {
        Self { catalog: catalog.clone(), options: options.clone(), notices: Arc::default() }
    }

    /// The stream of a name, or else the table that the function of that name gives for all streams.
    pub fn named(&self, name: &str) -> Result<Option<Table>> {
        let Some(found) = self.catalog.find(name)? else { return self.called(&name.to_lowercase(), &[]) };
        match found.1.kind() {
            #[cfg(feature = "video")]
            VIDEO => Ok(Some(Table::of(footage::frames(vec![found])))),
            _ => self.series(vec![found], false).map(Some),
        }
    }

    /// The table that a function gives, unless it is none of ours.
    pub fn called(&self, function: &str, arguments: &[Expr]) -> Result<Option<Table>> {
        if !Self::FUNCTIONS.contains(&function) {
            return Ok(None);
        }
        let misuse = || {
            Error::Usage(format!(
                "{function}() takes a name or a glob in single quotes, as in {function}('rooms/*')"
            ))
        };
        let (glob, rest) = match arguments {
            [] => ("*", arguments),
            [glob, rest @ ..] => {
                (glob.as_literal().and_then(|it| it.try_as_str()?).ok_or_else(misuse)?, rest)
            }
        };
        let of_kind = |kind| self.catalog.matching(glob, kind);
        Ok(Some(match (function, rest) {
            ("series", []) => self.series(of_kind(Some(SERIES))?, true)?,
            ("streams", []) => Table::of(streams::streams(of_kind(None)?)),
            ("columns", []) => Table::of(streams::columns(of_kind(None)?)),
            ("tags", []) => Table::of(streams::tags(of_kind(None)?)),
            ("summaries", []) => summaries::summaries(of_kind(Some(SERIES))?, self.notices.clone())?,
            #[cfg(feature = "video")]
            ("frames", []) => Table::of(footage::frames(of_kind(Some(VIDEO))?)),
            #[cfg(feature = "video")]
            ("objects", [] | [_]) => Table::of(footage::objects(of_kind(Some(VIDEO))?, rest.first(), self)?),
            #[cfg(not(feature = "video"))]
            ("frames" | "objects", _) => {
                return Err(Error::Unsupported(format!("this build has no {VIDEO}")));
            }
            _ => return Err(misuse()),
        }))
    }

    fn series(&self, streams: Vec<Named>, has_labels: bool) -> Result<Table> {
        let schemas = schemas(streams.iter().map(|(_, stream)| stream))?;
        let table = SeriesTable::new(
            Fleet::new(streams, &schemas, has_labels),
            self.options.exact,
            self.notices.clone(),
        );
        let fleet = table.fleet.clone();
        Ok(Table::of(table).spelled_as(&fleet))
    }
}

/// What a running query has to tell, each thing once, and whether it is still wanted.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    /// All that there have been, and those that have not been taken.
    messages: Mutex<(HashSet<String>, Vec<String>)>,
    is_cancelled: AtomicBool,
}

impl Notices {
    pub fn add(&self, message: String) {
        let (all, new) = &mut *self.messages.lock().unwrap_or_else(PoisonError::into_inner);
        new.extend(all.insert(message.clone()).then_some(message));
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.messages.lock().unwrap_or_else(PoisonError::into_inner).1)
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

impl Observer for Notices {
    fn tell(&self, message: &str) {
        self.add(message.into());
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}
