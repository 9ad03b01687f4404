//! Planning which stages run at the edge and which in the cloud, as `docs/placement.md` describes.

#[cfg(feature = "video")]
mod profile;

use std::path::Path;

use ripplestream_errors::{At, Result};

pub use ripplestream_placement::{
    Error as PlacementError, Load, Model, Objective, Options, Outcome, PlacedFlow, PlacedTask, Placement,
    Plan, Proof, Resource, Simulation, Table, TaskKind, Tier, minizinc, plan, simulate,
};

#[cfg(feature = "video")]
pub use self::profile::{Profile, ProfileOptions, Stage, profile};

/// Reads a model from a TOML file.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    let path = path.as_ref();
    let name = path.display().to_string();
    let text =
        ripplestream_settings::utf8(std::fs::read(path).at(path)?, &name).map_err(PlacementError::from)?;
    Ok(Model::parse(&text, &name)?)
}
