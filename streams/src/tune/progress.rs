//! One progress bar for many writes, each of which counts its work in units of its own.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use ripplestream_errors::Result;
use ripplestream_store::Observer;

/// The outer observer's units for one stage.
const UNITS: u64 = 1000;

pub(super) struct Stages<'a> {
    outer: &'a dyn Observer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    expected: u64,
    done: u64,
    /// The units of this stage that have been passed on.
    told: u64,
    /// Every trial would repeat the first one's notices.
    notices: HashSet<String>,
}

impl<'a> Stages<'a> {
    pub fn new(outer: &'a dyn Observer) -> Self {
        Self { outer, state: Mutex::default() }
    }

    pub fn plan(&self, stages: usize) {
        self.outer.expect(stages as u64 * UNITS);
    }

    pub fn end_stage(&self) -> Result<()> {
        let rest = self.with(|state| {
            (state.expected, state.done) = (0, 0);
            UNITS - std::mem::take(&mut state.told)
        });
        Ok(self.outer.step(rest)?)
    }

    fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Observer for Stages<'_> {
    fn expect(&self, work: u64) {
        self.with(|state| state.expected += work);
    }

    fn advance(&self, work: u64) {
        self.outer.advance(self.with(|state| {
            state.done += work;
            let reached =
                (state.done * UNITS).checked_div(state.expected).unwrap_or(0).clamp(state.told, UNITS);
            reached - std::mem::replace(&mut state.told, reached)
        }));
    }

    fn tell(&self, message: &str) {
        if self.with(|state| state.notices.insert(message.into())) {
            self.outer.tell(message);
        }
    }

    fn is_cancelled(&self) -> bool {
        self.outer.is_cancelled()
    }
}
