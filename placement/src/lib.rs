//! Plans which stages of a stream run at the edge and which in the cloud, and simulates the result.
//!
//! It follows *A Data Stream Processing Optimisation Framework for Edge Computing Applications* by Amarasinghe et
//! al. `docs/placement.md` describes the model. This crate reads no files, and knows nothing of deduplication.
//!
//! ```
//! use ripplestream_placement::{Model, Objective, Options, plan};
//!
//! let model = Model::parse(include_str!("../examples/linear.toml"), "linear.toml")?;
//! let mut options = Options::default();
//! (options.objective, options.refine) = (Objective::Wan, false);
//! let plan = plan(&model, &options, &|| false)?;
//! assert!(plan.solver.optimal);
//! assert_eq!(plan.placement.tasks[1].host, "pi");
//! # Ok::<(), ripplestream_placement::Error>(())
//! ```

mod error;
mod minizinc;
mod model;
mod options;
mod planner;
mod problem;
mod refine;
mod report;
mod score;
mod simulator;
mod solve;

pub use error::{Error, Result};
pub use minizinc::minizinc;
pub use model::{Model, Resource, TaskKind, Tier};
pub use options::{Objective, Options};
pub use planner::{plan, simulate};
pub use report::{Load, Outcome, PlacedFlow, PlacedTask, Placement, Plan, Proof, Simulation, Table};
