//! Running long work without the GIL, with a progress bar, and so that Ctrl-C stops it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{panic, thread};

use indicatif::{ProgressBar, ProgressDrawTarget};
use pyo3::prelude::*;
use ripplestream::{Error, Observer, Stats};

use crate::error::{raise, word};

/// How long work may take before it gets a bar, and how often signals are looked for.
const PATIENCE: Duration = Duration::from_millis(100);
/// A notebook's bar moves the page, so it waits for longer.
const NOTEBOOK_PATIENCE: Duration = Duration::from_millis(500);

struct Watcher {
    bar: ProgressBar,
    /// What `_progress.open_bar` gave, once it has been asked.
    notebook: OnceLock<Option<Py<PyAny>>>,
    notices: Mutex<Vec<String>>,
    is_cancelled: AtomicBool,
}

/// Returns the work's result, and its notices.
///
/// Python handles signals on its main thread only, so the calling thread waits and another does the work.
pub fn run<T: Send>(
    py: Python,
    work: impl FnOnce(&dyn Observer) -> ripplestream::Result<T> + Send,
) -> PyResult<(T, Vec<String>)> {
    let watcher = Watcher::new();
    let (result, signals) = py.detach(|| {
        thread::scope(|scope| {
            let (alive, ended) = mpsc::channel::<()>();
            let worker = scope.spawn(|| {
                let _alive = alive;
                work(&watcher)
            });
            let mut signals = Ok(());
            while signals.is_ok() && ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                signals = Python::attach(|py| watcher.look(py));
            }
            watcher.is_cancelled.store(signals.is_err(), Ordering::Relaxed);
            (worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), signals)
        })
    });
    watcher.finish(signals, result)
}

/// As [`run`], for work that reads Python's iterators. It stays on the calling thread, to which a database
/// cursor or PyTorch's `no_grad` is tied, and looks for signals whenever it reports progress.
pub fn run_here<T: Send>(
    py: Python,
    work: impl FnOnce(&Caller) -> ripplestream::Result<T> + Send,
) -> PyResult<(T, Vec<String>)> {
    let caller = Caller { watcher: Watcher::new(), looked: Instant::now().into(), raised: Ok(()).into() };
    let result = py.detach(|| work(&caller));
    caller.watcher.finish(caller.raised.into_inner().unwrap_or_else(PoisonError::into_inner), result)
}

/// The way back into Python from [`run_here`].
pub struct Caller {
    watcher: Watcher,
    /// When signals were last looked for.
    looked: Mutex<Instant>,
    raised: Mutex<PyResult<()>>,
}

impl Caller {
    /// Runs Python code. An exception stops the work, and is raised as it is once that has stopped.
    pub fn call<T>(&self, code: impl FnOnce(Python) -> PyResult<T>) -> ripplestream::Result<T> {
        if self.watcher.is_cancelled() {
            return Err(Error::Cancelled);
        }
        Python::attach(code).map_err(|error| {
            *self.raised.lock().unwrap_or_else(PoisonError::into_inner) = Err(error);
            self.watcher.is_cancelled.store(true, Ordering::Relaxed);
            Error::Cancelled
        })
    }
}

impl Observer for Caller {
    fn expect(&self, work: u64) {
        self.watcher.expect(work);
    }

    fn advance(&self, work: u64) {
        self.watcher.advance(work);
    }

    fn tell(&self, message: &str) {
        self.watcher.tell(message);
    }

    fn is_cancelled(&self) -> bool {
        let mut looked = self.looked.lock().unwrap_or_else(PoisonError::into_inner);
        if looked.elapsed() < PATIENCE {
            return self.watcher.is_cancelled();
        }
        *looked = Instant::now();
        self.call(|py| self.watcher.look(py)).is_err()
    }
}

/// Figures as `Stats._from_json` takes them.
pub fn stats_json((mut stats, notices): (Stats, Vec<String>)) -> String {
    stats.advice = stats.advice.as_deref().map(word);
    serde_json::json!({ "summary": stats.to_string(), "figures": stats, "notices": notices }).to_string()
}

impl Watcher {
    fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden())
            .with_style(ripplestream::cli::progress_style());
        Self {
            bar,
            notebook: OnceLock::new(),
            notices: Mutex::default(),
            is_cancelled: AtomicBool::new(false),
        }
    }

    /// Shows the progress, and runs the handlers of any signals.
    fn look(&self, py: Python) -> PyResult<()> {
        if self.bar.is_hidden() && self.bar.length() > Some(0) {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let elapsed = self.bar.elapsed();
        if self.notebook.get().is_none() && elapsed >= NOTEBOOK_PATIENCE {
            _ = self.notebook.set(py.import("ripplestream._progress")?.call_method0("open_bar")?.extract()?);
        }
        if let Some(Some(bar)) = self.notebook.get() {
            bar.call_method1(py, "update", (self.bar.position(), self.bar.length(), elapsed.as_secs_f64()))?;
        }
        py.check_signals()
    }

    /// What Python `raised` meanwhile comes before the work's own result.
    fn finish<T>(self, raised: PyResult<()>, result: ripplestream::Result<T>) -> PyResult<(T, Vec<String>)> {
        self.bar.finish_and_clear();
        let closed = self
            .notebook
            .into_inner()
            .flatten()
            .map(|bar| Python::attach(|py| bar.call_method0(py, "close")));
        raised?;
        closed.transpose()?;
        Ok((result.map_err(raise)?, self.notices.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl Observer for Watcher {
    fn expect(&self, work: u64) {
        self.bar.inc_length(work);
    }

    fn advance(&self, work: u64) {
        self.bar.inc(work);
    }

    fn tell(&self, message: &str) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(word(message));
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}
