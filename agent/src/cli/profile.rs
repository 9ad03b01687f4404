use std::path::PathBuf;

use clap::Args;
use ripplestream_errors::Result;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::placement::{ProfileOptions, profile};

#[derive(Args)]
pub(super) struct Profile {
    /// A video file or a folder of frames that is typical of the camera
    input: PathBuf,
    /// The model to write, for plan and simulate
    #[arg(short, long, value_name = "OUT.toml")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags<ProfileOptions>,
}

impl Profile {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let ProfileOptions { force, video } = self.flags.options()?;
        let profile = profile(&self.input, &self.output, force, &video, terminal)?;
        Ok(Reply::new(profile.to_string(), &profile))
    }
}
