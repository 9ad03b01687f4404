use ripplestream_settings::Fault;

/// The result of an operation of this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why there is no model, plan or simulation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model cannot be read. The message names the line and the key.
    #[error("{0}")]
    Model(String),

    /// The options are wrong, or do not suit the model.
    #[error("{0}")]
    Usage(String),

    /// It is proven that no placement meets the constraints.
    #[error(
        "no placement is feasible, because these cannot all hold:{}{}",
        list("", conflict),
        list("\nthe nearest that was found has:", nearest)
    )]
    Infeasible {
        /// Constraints that cannot all hold, though without any one of them the others can.
        conflict: Vec<String>,
        /// The limits that the least overloaded placement found passes, and by how much; then the devices
        /// that it leaves unused because a fleet has too few copies.
        nearest: Vec<String>,
    },

    /// The time ran out before a feasible placement, or a proof that there is none.
    #[error("no feasible placement was found, though there may be one; try a longer --time-limit")]
    Undecided,

    /// The caller asked to stop.
    #[error("cancelled")]
    Cancelled,
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Model(fault.0)
    }
}

fn list(title: &str, items: &[String]) -> String {
    if items.is_empty() { String::new() } else { format!("{title}\n  - {}", items.join("\n  - ")) }
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) => Self::Usage(message),
            Error::Cancelled => Self::Cancelled,
            other => Self::Data(other.to_string()),
        }
    }
}
