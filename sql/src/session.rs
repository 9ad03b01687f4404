//! DataFusion's settings, and the threads that it runs on.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;
use tokio::runtime::{Builder, Runtime};

use crate::plan::CheckOverflow;

/// Planning recurses once for each level of a query. Pages of a stack that are never reached cost nothing.
const STACK_BYTES: usize = 64 << 20;

pub(crate) fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get));
    *THREADS
}

/// The threads of all queries.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(threads()).thread_stack_size(STACK_BYTES).thread_name("sql").enable_all();
        builder.build().expect("threads can be started")
    });
    &RUNTIME
}

/// The state of a query that starts now.
pub(crate) fn start() -> SessionState {
    static STATE: LazyLock<SessionState> = LazyLock::new(|| {
        let builder = SessionStateBuilder::new_with_default_features().with_config(config());
        builder.with_analyzer_rule(Arc::new(CheckOverflow)).build()
    });
    let mut state = STATE.clone();
    state.mark_start_execution();
    state
}

fn config() -> SessionConfig {
    let mut config = SessionConfig::new().with_target_partitions(threads()).with_batch_size(1 << 14);
    let options = config.options_mut();
    // A sensor without readings is neither the highest nor the lowest.
    options.sql_parser.default_null_ordering = "nulls_last".into();
    options.execution.time_zone = "UTC".parse().ok();
    config
}
