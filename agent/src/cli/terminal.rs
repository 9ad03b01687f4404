//! Results on standard output; progress, notices and errors on standard error.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Error, Observer, Result, Store, StoreError};

/// A command's result, for people and for programs.
pub(super) struct Reply {
    text: String,
    json: Value,
    pub status: u8,
}

impl Reply {
    pub fn new(text: String, value: &impl Serialize) -> Self {
        Self { text, json: json!(value), status: 0 }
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

    /// Opens a store for reading, and says so if that is not at its newest commit.
    pub fn open(&self, path: &Path) -> Result<Store> {
        let store = Store::open(path)?;
        for problem in store.problems() {
            self.notice(&format!("the newest data is left out, because {problem}"));
        }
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
            let _ = writeln!(io::stderr(), "error: {error}");
            let is_usage = matches!(
                error,
                Error::Usage(_) | Error::Store(StoreError::StreamName(_) | StoreError::WriterName(_))
            );
            Reply {
                text: String::new(),
                json: json!({ "error": error.to_string() }),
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

    fn notice(&self, message: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "note: {message}"));
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(message.into());
    }

    fn is_cancelled(&self) -> bool {
        self.is_stopping.load(Ordering::Relaxed)
    }
}
