use std::path::PathBuf;

use clap::Args;

use super::terminal::{Reply, Terminal};
use crate::Result;
use crate::placement::profile;

#[derive(Args)]
pub(super) struct Profile {
    /// A video file or a folder of frames that is typical of the camera
    input: PathBuf,
    /// The model to write, for plan and simulate
    #[arg(short, long, value_name = "OUT.toml")]
    output: PathBuf,
    /// Overwrite the output if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    video: super::video::VideoIn,
}

impl Profile {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let profile = profile(&self.input, &self.output, self.force, &self.video.into(), terminal)?;
        Ok(Reply::new(profile.to_string(), &profile))
    }
}
