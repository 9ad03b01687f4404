use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_engine::tune::Options;
use ripplestream_errors::Result;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};

#[derive(Args)]
pub(super) struct Tune {
    /// Inputs of one kind, as for ingest
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    flags: Flags<Options>,
}

impl Tune {
    pub fn run(self, engine: &Engine, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let tuning = engine.tune(&self.inputs, &options, None, terminal.catching_signals()?)?;
        let mut reply = Reply::new(tuning.to_string(), &tuning);
        reply.status = u8::from(options.size.is_some() && tuning.recommended().is_none());
        Ok(reply)
    }
}
