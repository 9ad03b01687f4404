use std::io;
use std::path::Path;

pub use ripplestream_errors::{Problem, StoreError as Error};

/// The result of an operation on a store.
pub type Result<T> = std::result::Result<T, Error>;

/// Whether some text may be a URL with a login. One that has passed through a path has only one slash after its scheme.
fn has_login(text: &str) -> bool {
    text.split_once(":/").is_some_and(|(_, rest)| rest.contains('@'))
}

/// Fails if a folder's path is really such a URL, which every later error would repeat.
pub(crate) fn refuse_login(path: &Path) -> Result<()> {
    if has_login(&path.to_string_lossy()) {
        return Err(Error::Usage("a store is a folder, and this is a URL with a login".into()));
    }
    Ok(())
}

/// A name that the caller gave and that is of no use, as an error may repeat it.
pub(crate) fn repeatable(name: &str) -> String {
    if has_login(name) { "a URL with a login" } else { name }.into()
}

/// Tells damage, which a caller may be able to work around, from other failures.
pub(crate) fn catch<T>(result: Result<T>) -> Result<std::result::Result<T, Problem>> {
    match result {
        Err(Error::Damaged(problem)) => Ok(Err(problem)),
        other => other.map(Ok),
    }
}

/// Whether an error says that a file is damaged, or is not in this copy.
pub(crate) fn is_absence(error: &Error) -> bool {
    matches!(error, Error::Damaged(_) | Error::PrunedCommit { .. } | Error::Folded { .. } | Error::NoExact(_))
}

/// Takes such a file for none.
pub(crate) fn if_readable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if is_absence(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { path: path.into(), source })
    }
}
