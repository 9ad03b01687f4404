use std::str::FromStr;

use serde::Serialize;

use crate::{Fault, Result};

/// How much time a coder may spend on making its output smaller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Effort {
    /// For a small gateway.
    Low,
    /// The default.
    #[default]
    Normal,
    /// For an archive.
    High,
}

impl Effort {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Low, Self::Normal, Self::High];

    /// What a user calls it.
    pub fn name(self) -> &'static str {
        ["low", "normal", "high"][self as usize]
    }
}

impl FromStr for Effort {
    type Err = Fault;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|effort| effort.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| Fault::new(format!("the effort must be low, normal or high, not {name:?}")))
    }
}
