//! Standard output, and what can be known about how much of it the next program has dealt with.
//!
//! A program reads ahead, so bytes that have left a pipe may still die with it. But it reads more only once it has
//! used up what it had. So the last line is held back until the pipe is empty: when that goes too, all before it has
//! been dealt with. The last line itself counts once its reader has outlived it by a moment.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use signal_hook::consts::{SIGINT, SIGTERM};

/// In milliseconds: how often a pipe is looked at, and how long its reader must outlive the last line.
const GLANCE: i32 = 5;
const GRACE: i32 = 500;

/// It fails with `BrokenPipe` once the reader has gone.
pub(super) struct Reader {
    output: File,
    /// The `ioctl` that counts the bytes which have not been read, for a pipe or a socket.
    unread: Option<libc::Ioctl>,
    /// The last line so far.
    held: Vec<u8>,
    /// Whether a signal ends the process at once. Otherwise it only sets the second.
    is_interruptible: Arc<AtomicBool>,
    is_stopping: Arc<AtomicBool>,
}

impl Reader {
    pub fn new() -> io::Result<Self> {
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let unread = match output.metadata()?.file_type() {
            kind if kind.is_fifo() => Some(libc::FIONREAD),
            kind if kind.is_socket() => Some(libc::TIOCOUTQ),
            _ => None,
        };
        let is_interruptible = Arc::new(AtomicBool::new(true));
        let is_stopping = Arc::new(AtomicBool::new(false));
        for signal in [SIGTERM, SIGINT] {
            signal_hook::flag::register_conditional_default(signal, is_interruptible.clone())?;
            signal_hook::flag::register(signal, is_stopping.clone())?;
        }
        Ok(Self { output, unread, held: Vec::new(), is_interruptible, is_stopping })
    }

    /// Writes whole lines. The last is held back until more come, or until they are confirmed.
    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        let Some((_, body)) = lines.split_last() else { return Ok(()) };
        let (earlier, last) =
            lines.split_at(body.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        self.output.write_all(&std::mem::replace(&mut self.held, last.into()))?;
        self.output.write_all(earlier)
    }

    /// Returns once all lines have been dealt with. A signal then waits for [`go_on`](Self::go_on).
    pub fn confirm(&mut self) -> io::Result<()> {
        self.wait_until_read()?;
        self.is_interruptible.store(false, SeqCst);
        self.output.write_all(&std::mem::take(&mut self.held))?;
        self.wait_until_read()?;
        if self.unread.is_some() {
            self.watch(GRACE)?;
        } else if self.output.metadata()?.is_file() {
            self.output.sync_data()?;
        }
        Ok(())
    }

    /// Lets a signal end the process again, and returns false if one has come meanwhile.
    pub fn go_on(&self) -> bool {
        self.is_interruptible.store(true, SeqCst);
        !self.is_stopping.load(SeqCst)
    }

    fn wait_until_read(&self) -> io::Result<()> {
        let Some(request) = self.unread else { return Ok(()) };
        loop {
            let mut bytes: libc::c_int = 0;
            #[allow(unsafe_code, reason = "the standard library cannot ask this")]
            // SAFETY: both requests write one `int`, and the file is open.
            let status = unsafe { libc::ioctl(self.output.as_raw_fd(), request, &raw mut bytes) };
            if status < 0 {
                return Err(io::Error::last_os_error());
            } else if bytes == 0 {
                return Ok(());
            } else if self.is_stopping.load(SeqCst) {
                return Err(ErrorKind::BrokenPipe.into());
            }
            self.watch(GLANCE)?;
        }
    }

    /// Waits this many milliseconds, and fails if the reader goes.
    fn watch(&self, milliseconds: i32) -> io::Result<()> {
        let mut watched = libc::pollfd { fd: self.output.as_raw_fd(), events: 0, revents: 0 };
        loop {
            #[allow(unsafe_code, reason = "the standard library cannot ask this")]
            // SAFETY: the pointer is to one `pollfd`.
            let events = unsafe { libc::poll(&raw mut watched, 1, milliseconds) };
            match (events, io::Error::last_os_error()) {
                (0, _) => return Ok(()),
                (1.., _) => return Err(ErrorKind::BrokenPipe.into()),
                (_, error) if error.kind() == ErrorKind::Interrupted => {}
                (_, error) => return Err(error),
            }
        }
    }
}
