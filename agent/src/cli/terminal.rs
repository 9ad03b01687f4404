//! Results on standard output; progress, notices and errors on standard error. All are without secrets.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use ripplestream_errors::{Error, Result, Spelling, StoreError, without_secrets};
use ripplestream_store::{Observer, Store};
use serde::Serialize;
use serde_json::{Value, json};

/// A command's result, for people and for programs.
pub(super) struct Reply {
    text: String,
    json: Value,
    pub status: u8,
}

impl Reply {
    pub fn new(text: String, value: &impl Serialize) -> Self {
        let mut json = json!(value);
        hide_in(&mut json);
        Self { text: without_secrets(&text).into_owned(), json, status: 0 }
    }
}

/// Prints what clap has to say, and returns the exit status. Its errors quote arguments.
pub(super) fn print_usage(error: &clap::Error) -> u8 {
    let _ = match without_secrets(&error.to_string()) {
        Cow::Owned(shown) if error.use_stderr() => write!(io::stderr(), "{shown}"),
        _ => error.print(),
    };
    error.exit_code() as u8
}

/// Standard error, for a log that writes a whole line at a time, as text or as JSON.
pub(super) struct Log;

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let shown = match serde_json::from_str::<Value>(&text) {
            Ok(mut json) => {
                hide_in(&mut json);
                format!("{json}\n").into()
            }
            Err(_) => without_secrets(&text),
        };
        io::stderr().write_all(shown.as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// The look of the progress bar, which the Python package shares.
#[doc(hidden)]
pub fn progress_style() -> ProgressStyle {
    let template = "{bar:40} {percent:>3}%  {elapsed} so far, {eta} left";
    ProgressStyle::with_template(template).expect("the template is valid")
}

pub(super) struct Terminal {
    wants_json: bool,
    /// Draws nothing unless standard error is a terminal.
    bar: ProgressBar,
    notices: Mutex<Vec<String>>,
    is_stopping: Arc<AtomicBool>,
}

impl Terminal {
    pub fn new(wants_json: bool) -> Self {
        let bar = ProgressBar::new(0).with_style(progress_style());
        Self { wants_json, bar, notices: Mutex::default(), is_stopping: Arc::default() }
    }

    /// Lets Ctrl-C cancel work that has temporary files to delete, where it would end the process.
    pub fn catching_signals(&self) -> Result<&Self> {
        super::service::stop_at_signals(&self.is_stopping).map(|()| self)
    }

    /// Opens a store for reading, and says so if some of its data cannot be read.
    pub fn open(&self, path: &Path) -> Result<Store> {
        let store = Store::open(path)?;
        store.chains().filter_map(crate::shortfall).for_each(|shortfall| self.tell(&shortfall));
        Ok(store)
    }

    /// Prints one of many results of a command that keeps going, as a line.
    pub fn report(&self, reply: &Reply) {
        self.bar.reset();
        self.bar.set_length(0);
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).clear();
        let line = if self.wants_json { reply.json.to_string() } else { reply.text.clone() };
        let _ = self.bar.suspend(|| writeln!(io::stdout(), "{line}"));
    }

    /// Prints the outcome and returns the exit status.
    pub fn finish(self, outcome: Result<Reply>) -> u8 {
        self.bar.finish_and_clear();
        let mut reply = outcome.unwrap_or_else(|error| {
            let message = error.spelled(Spelling::Flag);
            let _ = writeln!(io::stderr(), "error: {message}");
            let is_usage = matches!(
                error,
                Error::Usage(_) | Error::Store(StoreError::StreamName(_) | StoreError::WriterName(_))
            );
            Reply {
                text: String::new(),
                json: json!({ "error": message, "kind": error.kind(), "can_retry": error.can_retry() }),
                status: 1 + u8::from(is_usage),
            }
        });
        if self.wants_json && !reply.json.is_null() {
            reply.json["notices"] = self.notices.into_inner().unwrap_or_else(PoisonError::into_inner).into();
            reply.text = format!("{:#}", reply.json);
        }
        // A reader that has seen enough, such as `head`, is no failure.
        if !reply.text.is_empty() {
            let _ = writeln!(io::stdout(), "{}", reply.text);
        }
        reply.status
    }
}

impl Observer for Terminal {
    fn expect(&self, work: u64) {
        self.bar.inc_length(work);
    }

    fn advance(&self, work: u64) {
        self.bar.inc(work);
    }

    fn tell(&self, message: &str) {
        let message = Spelling::Flag.of(&without_secrets(message));
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "note: {message}"));
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(message);
    }

    fn is_cancelled(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}

/// Applies [`without_secrets`] to every string in a JSON value.
fn hide_in(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(shown) = without_secrets(text) {
                *text = shown;
            }
        }
        Value::Array(values) => values.iter_mut().for_each(hide_in),
        Value::Object(fields) => fields.values_mut().for_each(hide_in),
        _ => {}
    }
}
