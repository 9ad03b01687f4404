//! Working on frames ahead of their reader, on rayon's threads.

use std::collections::VecDeque;
use std::sync::mpsc;

use crate::{Analyser, Error, Frame, Result};

/// The frames that are being analysed at one time may have this many pixels between them.
const PIXELS_IN_FLIGHT: usize = 12 << 20;

/// Yields the frames in order, each with what `work` made of it if it was wanted.
pub(crate) fn ahead<T: Send + 'static, E: From<Error>>(
    analyser: &Analyser,
    frames: impl Iterator<Item = std::result::Result<Frame, E>>,
    mut is_wanted: impl FnMut(&Frame) -> bool,
    work: fn(&Analyser, &Frame) -> Result<T>,
) -> impl Iterator<Item = std::result::Result<(Frame, Option<T>), E>> {
    let mut frames = frames.fuse();
    let mut in_flight = InFlight(VecDeque::new());
    let mut window = 1;
    std::iter::from_fn(move || {
        while in_flight.0.len() < window
            && let Some(next) = frames.next()
        {
            let frame = match next {
                Ok(frame) => frame,
                Err(error) => return Some(Err(error)),
            };
            window = (PIXELS_IN_FLIGHT / frame.picture.pixels()).clamp(2, 2 * rayon::current_num_threads());
            let (sender, receiver) = mpsc::sync_channel(1);
            let analyser = is_wanted(&frame).then(|| analyser.clone());
            rayon::spawn_fifo(move || {
                let made = analyser.map(|analyser| work(&analyser, &frame)).transpose();
                let _ = sender.send(made.map(|made| (frame, made)));
            });
            in_flight.0.push_back(receiver);
        }
        Some(in_flight.next()?.map_err(E::from))
    })
}

/// The results that are yet to be taken, in order.
struct InFlight<T>(VecDeque<mpsc::Receiver<T>>);

impl<T> InFlight<T> {
    fn next(&mut self) -> Option<T> {
        Some(wait_for(&self.0.pop_front()?))
    }
}

/// No work outlives its reader. A process that exits while ONNX Runtime is at work on another thread crashes.
impl<T> Drop for InFlight<T> {
    fn drop(&mut self) {
        while self.next().is_some() {}
    }
}

/// A caller that is itself one of rayon's threads must work while it waits, or there may be none left to.
fn wait_for<T>(receiver: &mpsc::Receiver<T>) -> T {
    while rayon::current_thread_index().is_some() {
        match receiver.try_recv() {
            Ok(value) => return value,
            Err(_) if rayon::yield_now() == Some(rayon::Yield::Executed) => {}
            Err(_) => break,
        }
    }
    receiver.recv().expect("a task that panics ends the process")
}
