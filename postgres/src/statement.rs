//! What a client's statement asks for.

use datafusion::sql::sqlparser::ast::{Set, Statement as Syntax};
use ripplestream_errors::{Error, Result};
use ripplestream_sql::Query;
use ripplestream_sql::dialect::parse;

use crate::{catalog, functions, rewrite};

#[derive(Clone)]
pub(crate) enum Statement {
    /// With the number of each parameter that must be an array, since it stands in `ANY`.
    Query(Query, Vec<usize>),
    /// Transactions change nothing: each query sees the newest commits.
    Begin,
    End(&'static str),
    /// It has no effect here, and is answered with this tag.
    Ignored(&'static str),
}

impl Statement {
    pub fn all(text: &str) -> Result<Vec<Self>> {
        parse(text)?.into_iter().map(Self::of).collect()
    }

    fn of(mut syntax: Syntax) -> Result<Self> {
        Ok(match syntax {
            Syntax::StartTransaction { .. } => Self::Begin,
            Syntax::Commit { .. } => Self::End("COMMIT"),
            Syntax::Rollback { savepoint: None, .. } => Self::End("ROLLBACK"),
            Syntax::Rollback { .. } => Self::Begin,
            Syntax::Savepoint { .. } => Self::Ignored("SAVEPOINT"),
            Syntax::ReleaseSavepoint { .. } => Self::Ignored("RELEASE"),
            Syntax::Set(set) => check_zone(&set).map(|()| Self::Ignored("SET"))?,
            Syntax::Reset(_) => Self::Ignored("RESET"),
            Syntax::Discard { .. } => Self::Ignored("DISCARD ALL"),
            Syntax::Deallocate { .. } => Self::Ignored("DEALLOCATE"),
            Syntax::ShowVariable { variable } => {
                let name = Vec::from_iter(variable.iter().map(|word| word.value.to_lowercase())).join("_");
                let value = catalog::setting(&name)?;
                Self::all(&format!("SELECT '{value}' AS \"{name}\""))?.remove(0)
            }
            _ => {
                let arrays = rewrite::rewrite(&mut syntax)?;
                Self::Query(Query::in_dialect(syntax, functions::function)?, arrays)
            }
        })
    }
}

/// Times without a zone would be misread if a client believed in another.
fn check_zone(set: &Set) -> Result<()> {
    let zone = match set {
        Set::SetTimeZone { value, .. } => value.to_string(),
        Set::SingleAssignment { variable, values, .. }
            if variable.to_string().eq_ignore_ascii_case("timezone") =>
        {
            values.iter().map(ToString::to_string).collect()
        }
        _ => return Ok(()),
    };
    if ["utc", "etc/utc", "gmt", "0", "+00:00", "default", "local"]
        .contains(&zone.to_lowercase().trim_matches(['\'', '"']))
    {
        return Ok(());
    }
    Err(Error::Usage("the time zone of a session is UTC; use AT TIME ZONE in the query".into()))
}
