use std::io;

use serde::Serialize;

use crate::{Error, StoreError};

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The settings are wrong, or do not suit the data.
    Usage,
    /// An input cannot be read or stored.
    Data,
    /// There is no such store, stream or file, or that part of it is not in this copy.
    NotFound,
    /// It takes a newer release, another cargo feature, or a plugin.
    Unsupported,
    /// The store is damaged, or has been copied only in part.
    Damaged,
    /// Two copies disagree, or a stream is not what it was. A person has to choose.
    Conflict,
    /// Another process has the store, or a server or a disk is away.
    Unavailable,
    /// The disk is full.
    Full,
    /// The system or a server has refused, as for want of permission.
    Refused,
    /// The observer asked to stop.
    Cancelled,
}

impl Error {
    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Usage(_) => ErrorKind::Usage,
            Self::Data(_) => ErrorKind::Data,
            Self::Unsupported(_) => ErrorKind::Unsupported,
            Self::Unavailable(_) => ErrorKind::Unavailable,
            Self::Io { source, .. } => of_system(source),
            Self::Store(error) => of_store(error),
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }

    /// Whether the same call may succeed later, with nothing changed by the caller.
    pub fn can_retry(&self) -> bool {
        matches!(self.kind(), ErrorKind::Unavailable | ErrorKind::Full)
            || matches!(self, Self::Store(StoreError::Incomplete(_) | StoreError::PrunedCommit { .. }))
    }
}

fn of_system(error: &io::Error) -> ErrorKind {
    use io::ErrorKind::*;
    match error.kind() {
        NotFound => ErrorKind::NotFound,
        StorageFull | QuotaExceeded => ErrorKind::Full,
        InvalidData | UnexpectedEof => ErrorKind::Data,
        Interrupted
        | TimedOut
        | WouldBlock
        | ResourceBusy
        | StaleNetworkFileHandle
        | NetworkDown
        | NetworkUnreachable
        | HostUnreachable
        | ConnectionReset => ErrorKind::Unavailable,
        _ => ErrorKind::Refused,
    }
}

fn of_store(error: &StoreError) -> ErrorKind {
    use StoreError::*;
    match error {
        Io { source, .. } => of_system(source),
        Usage(_) | NotAStore(_) | ReadOnly | WriterName(_) | StreamName(_) => ErrorKind::Usage,
        AmbiguousStream { .. } | WrongKind { .. } | OtherWriter { .. } => ErrorKind::Usage,
        Invalid(_) => ErrorKind::Data,
        NoStore(_) | NoStream { .. } | NoExact(_) | PrunedCommit { .. } | PrunedOffset { .. } => {
            ErrorKind::NotFound
        }
        NewerFormat { .. } => ErrorKind::Unsupported,
        Damaged(_) | Incomplete(_) => ErrorKind::Damaged,
        Replaced(_) | Diverged { .. } | Unproven { .. } | Forked(_) => ErrorKind::Conflict,
        Locked(_) | Folded { .. } | Vanished { .. } | Replica { is_transient: true, .. } => {
            ErrorKind::Unavailable
        }
        Replica { is_transient: false, .. } => ErrorKind::Refused,
        Cancelled => ErrorKind::Cancelled,
    }
}
