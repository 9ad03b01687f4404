//! Running long work without the GIL, with a progress bar, and so that Ctrl-C stops it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{panic, thread};

use indicatif::{ProgressBar, ProgressDrawTarget};
use pyo3::prelude::*;
use ripplestream::{Observer, Stats};

use crate::error::raise;

/// How long work may take before it gets a bar, and how often signals are looked for.
const PATIENCE: Duration = Duration::from_millis(100);

struct Watcher {
    bar: ProgressBar,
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
    let bar = ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden())
        .with_style(ripplestream::cli::progress_style());
    let watcher = Watcher { bar, notices: Mutex::default(), is_cancelled: AtomicBool::new(false) };
    let (result, signals) = py.detach(|| {
        thread::scope(|scope| {
            let (alive, ended) = mpsc::channel::<()>();
            let worker = scope.spawn(|| {
                let _alive = alive;
                work(&watcher)
            });
            let mut signals = Ok(());
            while signals.is_ok() && ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                if watcher.bar.is_hidden() && watcher.bar.length() > Some(0) {
                    watcher.bar.set_draw_target(ProgressDrawTarget::stderr());
                }
                signals = Python::attach(|py| py.check_signals());
            }
            watcher.is_cancelled.store(signals.is_err(), Ordering::Relaxed);
            (worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause)), signals)
        })
    });
    watcher.bar.finish_and_clear();
    signals?;
    Ok((result.map_err(raise)?, watcher.notices.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

/// Figures as `Stats._from_json` takes them.
pub fn stats_json((stats, notices): (Stats, Vec<String>)) -> String {
    serde_json::json!({ "summary": stats.to_string(), "figures": stats, "notices": notices }).to_string()
}

impl Observer for Watcher {
    fn expect(&self, work: u64) {
        self.bar.inc_length(work);
    }

    fn advance(&self, work: u64) {
        self.bar.inc(work);
    }

    fn notice(&self, message: &str) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(message.into());
    }

    fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed)
    }
}
