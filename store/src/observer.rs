use ripplestream_errors::Spelling;

use crate::{Error, Result};

/// Hears how long work is going, and can stop it. `&()` hears nothing.
///
/// Any thread may call it. Work is counted in units of the operation's choosing, such as bytes of input.
pub trait Observer: Sync {
    /// There is this much more work to do.
    fn expect(&self, _work: u64) {}

    /// This much more work has been done.
    fn advance(&self, _work: u64) {}

    /// Something that the user should know, such as an input that was skipped.
    fn notice(&self, _message: &str) {}

    /// Passes on a message that is written with flags. By default it becomes a [`notice`](Self::notice) that names
    /// each option as Rust does.
    fn tell(&self, message: &str) {
        self.notice(&Spelling::Key.of(message));
    }

    /// Polled often. Once it is true, the operation fails with [`Error::Cancelled`].
    fn is_cancelled(&self) -> bool {
        false
    }
}

impl Observer for () {}

impl dyn Observer + '_ {
    /// Reports work done, and stops if that is wanted.
    pub fn step(&self, work: u64) -> Result<()> {
        self.advance(work);
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
