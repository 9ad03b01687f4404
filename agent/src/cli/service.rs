//! What the commands that keep running share: a log, and signals.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ripplestream_errors::{At, Result};
use ripplestream_store::Observer;
use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use super::terminal::Log;

/// Is cancelled by SIGTERM or SIGINT. A second one ends the process at once.
pub(super) struct Service(Arc<AtomicBool>);

impl Service {
    /// Starts logging to standard error.
    pub fn start(wants_json: bool) -> Result<Self> {
        let lines = fmt::layer().with_writer(|| Log).with_target(false).log_internal_errors(false);
        let lines = if wants_json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        // Other crates' events may hold credentials.
        let ours = Targets::new().with_target("ripplestream", Level::INFO);
        let _ =
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(ours));

        let is_stopping = Arc::new(AtomicBool::new(false));
        stop_at_signals(&is_stopping)?;
        Ok(Self(is_stopping))
    }
}

/// The first signal sets the flag, and the second ends the process.
pub(super) fn stop_at_signals(is_stopping: &Arc<AtomicBool>) -> Result<()> {
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, is_stopping.clone())
            .and_then(|_| signal_hook::flag::register(signal, is_stopping.clone()))
            .at(Path::new("signals"))?;
    }
    Ok(())
}

impl Observer for Service {
    fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
