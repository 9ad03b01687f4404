//! `plan` and `simulate`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ripplestream_store::resolve;
use serde_json::json;

use super::terminal::{Reply, Terminal};
use crate::output::Output;
use crate::placement::{self, Objective, Options, PlacementError};
use crate::units::parse_duration;
use crate::{Error, Observer, Result};

#[derive(Args)]
pub(super) struct Plan {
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
    /// What to make small: the sum of latencies, the bytes between edge and cloud, or the edge's energy
    #[arg(long, default_value = "latency", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["latency", "wan", "energy"]).try_map(|name| name.parse::<Objective>()))]
    objective: Objective,
    /// Keep the solver's plan, though the simulator may know a faster one
    #[arg(long)]
    no_refine: bool,
    /// How long the solver may look for a better plan or a proof [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    time_limit: Option<Duration>,
    /// At least how many events the sources make in a simulation
    #[arg(long, value_name = "N", default_value_t = Options::default().events)]
    events: u64,
    /// The seed of the simulation
    #[arg(long, value_name = "N", default_value_t = Options::default().seed)]
    seed: u64,
    /// Also draw the plan's graph, coloured by host
    #[arg(long, value_name = "OUT.svg")]
    picture: Option<PathBuf>,
    /// Overwrite outputs that exist
    #[arg(long)]
    force: bool,
}

impl Plan {
    pub fn run(self, terminal: &Terminal) -> Result<Reply> {
        let Self { planning, minizinc } = self;
        let model = placement::load(&planning.file)?;
        let picture = planning.output(planning.picture.as_deref(), "svg")?;
        if let Some(output) = planning.output(minizinc.as_deref(), "mzn")? {
            output.write(placement::minizinc(&model, planning.objective))?;
        }
        let plan = match placement::plan(&model, &planning.options(), &|| false) {
            Err(ref error @ PlacementError::Infeasible { ref conflict, ref nearest }) => {
                let details = json!({ "error": error.to_string(), "conflict": conflict, "nearest": nearest });
                let _ = writeln!(io::stderr(), "error: {error}");
                let mut reply = Reply::new(String::new(), &details);
                reply.status = 1;
                return Ok(reply);
            }
            plan => plan?,
        };
        plan.notices.iter().for_each(|notice| terminal.notice(notice));
        picture.map(|output| output.write(plan.placement.svg())).transpose()?;
        Ok(Reply::new(plan.to_string(), &plan))
    }
}

impl Planning {
    pub fn simulate(self, terminal: &Terminal) -> Result<Reply> {
        let model = placement::load(&self.file)?;
        let picture = self.output(self.picture.as_deref(), "svg")?;
        let simulation = placement::simulate(&model, &self.options(), &|| false)?;
        simulation.notices.iter().for_each(|notice| terminal.notice(notice));
        picture.map(|output| output.write(simulation.optimised.placement.svg())).transpose()?;
        Ok(Reply::new(simulation.to_string(), &simulation))
    }

    fn options(&self) -> Options {
        let mut options = Options::default();
        (options.objective, options.refine) = (self.objective, !self.no_refine);
        (options.events, options.seed) = (self.events, self.seed);
        options.time_limit = self.time_limit.unwrap_or(options.time_limit);
        options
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
