use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::Result;
use ripplestream_store::Observer;
use serde_json::json;

use super::service::Service;
use super::terminal::Reply;
use crate::agent::{Agent, Config, Origin};

#[derive(Args)]
pub(super) struct Run {
    /// The configuration
    #[arg(value_name = "CONFIG.toml")]
    config: PathBuf,
    /// Check the configuration and the files that it names, connect to nothing, and exit
    #[arg(long)]
    check: bool,
}

impl Run {
    pub fn run(self, engine: &Engine, wants_json: bool) -> Result<Reply> {
        let config = Config::load_with(&self.config, engine.clone())?;
        if self.check {
            let text = format!("{} is valid: {config}", self.config.display());
            return Ok(Reply::new(text, &json!({ "valid": true, "summary": config.to_string() })));
        }
        if config
            .sources
            .iter()
            .all(|source| matches!(source.origin, Origin::Broker { .. } | Origin::Embedded))
        {
            hand_memory_back();
        }
        let service = Service::start(wants_json)?;
        let agent = Agent::start(config)?;
        while !service.is_cancelled() && agent.is_running() {
            thread::sleep(Duration::from_millis(100));
        }
        agent.stop()?;
        Ok(Reply::new(String::new(), &json!({ "stopped": true })))
    }
}

/// By default glibc keeps what each thread has ever used, which between commits is most of the process.
fn hand_memory_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (setting, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 64 << 10)] {
        #[allow(unsafe_code, reason = "the allocator has no safe interface")]
        // SAFETY: it takes no pointers, and only changes how later allocations are made.
        let _ = unsafe { libc::mallopt(setting, value) };
    }
}
