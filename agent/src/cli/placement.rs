//! `plan` and `simulate`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use ripplestream_errors::{Error, Result};
use ripplestream_store::{Observer, resolve};
use ripplestream_streams::output::Output;
use serde_json::json;

use super::flags::Flags;
use super::terminal::{Reply, Terminal};
use crate::placement::{self, Options, PlacementError};

#[derive(Args)]
pub(super) struct PlanCommand {
    #[command(flatten)]
    planning: Planning,
    /// Also write the problem as a MiniZinc model, even if it has no solution
    #[arg(long, value_name = "OUT.mzn")]
    minizinc: Option<PathBuf>,
}

#[derive(Args)]
pub(super) struct Planning {
    /// The hosts, links and tasks, as TOML
    file: PathBuf,
    #[command(flatten)]
    flags: Flags<Options>,
    /// Also draw the plan's graph, coloured by host
    #[arg(long, value_name = "OUT.svg")]
    picture: Option<PathBuf>,
    /// Overwrite outputs that exist
    #[arg(long)]
    force: bool,
}

impl PlanCommand {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let Self { planning, minizinc } = self;
        let options = planning.flags.options()?;
        let model = placement::load(&planning.file)?;
        let picture = planning.output(planning.picture.as_deref(), "svg")?;
        if let Some(output) = planning.output(minizinc.as_deref(), "mzn")? {
            output.write(placement::minizinc(&model, options.objective))?;
        }
        let plan = match placement::plan(&model, &options, &|| false) {
            Err(ref error @ PlacementError::Infeasible { ref conflict, ref nearest }) => {
                let details = json!({ "error": error.to_string(), "conflict": conflict, "nearest": nearest });
                let _ = writeln!(io::stderr(), "error: {error}");
                let mut reply = Reply::new(String::new(), &details);
                reply.status = 1;
                return Ok(reply);
            }
            plan => plan?,
        };
        plan.notices.iter().for_each(|notice| terminal.tell(notice));
        picture.map(|output| output.write(plan.placement.svg())).transpose()?;
        Ok(Reply::new(plan.to_string(), &plan))
    }
}

impl Planning {
    pub fn simulate(self, terminal: &Terminal) -> Result<Reply> {
        let options = self.flags.options()?;
        let model = placement::load(&self.file)?;
        let picture = self.output(self.picture.as_deref(), "svg")?;
        let simulation = placement::simulate(&model, &options, &|| false)?;
        simulation.notices.iter().for_each(|notice| terminal.tell(notice));
        picture.map(|output| output.write(simulation.optimised.placement.svg())).transpose()?;
        Ok(Reply::new(simulation.to_string(), &simulation))
    }

    fn output(&self, path: Option<&Path>, extension: &str) -> Result<Option<Output>> {
        let Some(path) = path else { return Ok(None) };
        if !path.extension().is_some_and(|given| given.eq_ignore_ascii_case(extension)) {
            return Err(Error::Usage(format!("{}: give a name that ends in .{extension}", path.display())));
        } else if resolve(path)? == resolve(&self.file)? {
            return Err(Error::Usage(format!("{} is the model; choose another name", path.display())));
        }
        Output::new(path, self.force).map(Some)
    }
}
