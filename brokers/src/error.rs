use std::fmt::Display;

/// What rustls calls the faults of certificates that were made by older guides, and what those are.
const CERTIFICATE_FAULTS: [(&str, &str); 3] = [
    ("UnsupportedCertVersion", "a certificate is of X.509 version 1"),
    ("CaUsedAsEndEntity", "the broker shows an authority's certificate as its own"),
    ("not valid for any names", "the broker's certificate has its name only as a CN"),
];
const HOW_TO_SIGN: &str = "Make it again from its key, with your authority's ca.crt and ca.key: `openssl req -x509 -days 825 \
    -CA ca.crt -CAkey ca.key -key NAME.key -out NAME.crt -subj /CN=NAME -addext basicConstraints=CA:FALSE \
    -addext subjectAltName=DNS:NAME`, where an address takes IP: in place of DNS:";

/// The result of talking to a broker.
pub type Result<T> = std::result::Result<T, Error>;

/// What went wrong, for people. It never holds a password.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub(crate) text: String,
    pub(crate) kind: ErrorKind,
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The broker is there, and will not take one of the messages. The others may go.
    Refusal,
    /// Another client seems to read under the same name. Trying again soon would disturb it.
    Rival,
    /// Anything else, such as a broker that is away or full. It says nothing about any message.
    Other,
}

impl Error {
    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of(cause: impl Display) -> Self {
        let mut text = cause.to_string();
        if let Some((_, fault)) = CERTIFICATE_FAULTS.iter().find(|(name, _)| text.contains(name)) {
            text += &format!(": {fault}. {HOW_TO_SIGN}");
        }
        Self { text, kind: ErrorKind::Other }
    }

    pub(crate) fn rival(cause: impl Display) -> Self {
        Self { text: cause.to_string(), kind: ErrorKind::Rival }
    }

    pub(crate) fn refusal_if(is_refusal: bool, cause: impl Display) -> Self {
        let kind = if is_refusal { ErrorKind::Refusal } else { ErrorKind::Other };
        Self { text: cause.to_string(), kind }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::of(error)
    }
}

impl From<Error> for ripplestream_errors::Error {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::Refusal => Self::Data(error.text),
            ErrorKind::Rival | ErrorKind::Other => Self::Unavailable(error.text),
        }
    }
}
