//! What the agent's threads wait on.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(100);

/// A thread that panics stops the agent, so the others need only get as far as stopping.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A flag that can be waited for.
#[derive(Default)]
pub(super) struct Signal {
    is_raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *lock(&self.is_raised) = true;
        self.changed.notify_all();
    }

    pub fn is_raised(&self) -> bool {
        *lock(&self.is_raised)
    }

    /// Returns whether it is raised by the end of the wait.
    pub fn wait(&self, most: Duration) -> bool {
        *self.guard_after(most)
    }

    /// Like `wait`, and lowers it again.
    pub fn take(&self, most: Duration) -> bool {
        std::mem::take(&mut *self.guard_after(most))
    }

    fn guard_after(&self, most: Duration) -> MutexGuard<'_, bool> {
        let waited = self.changed.wait_timeout_while(lock(&self.is_raised), most, |is_raised| !*is_raised);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

/// Paces the attempts at something that keeps failing, and says which failures are worth a line in the log.
pub(crate) struct Retry {
    pause: Duration,
    longest: Duration,
    last_fault: Option<String>,
}

impl Retry {
    pub fn up_to(longest: Duration) -> Self {
        Self { pause: Duration::ZERO, longest, last_fault: None }
    }

    /// Returns whether this fault differs from the one before. Numbers, such as times taken, do not count.
    pub fn fail(&mut self, fault: &impl ToString) -> bool {
        self.pause = (2 * self.pause).max(FIRST_PAUSE).min(self.longest);
        let fault = fault.to_string().replace(|c: char| c.is_ascii_digit(), "");
        self.last_fault.replace(fault.clone()) != Some(fault)
    }

    /// Returns whether it had been failing.
    pub fn succeed(&mut self) -> bool {
        self.pause = Duration::ZERO;
        self.last_fault.take().is_some()
    }

    /// How long to wait before the next attempt.
    pub fn pause(&self) -> Duration {
        self.pause
    }
}
