//! Working on frames ahead of their reader, on rayon's threads.

use std::collections::VecDeque;
use std::sync::mpsc;

use crate::{Analyser, Error, Frame, Result};

/// The frames that are being analysed at one time may have this many pixels between them.
const PIXELS_IN_FLIGHT: usize = 12 << 20;

/// Yields the frames in order, each with what `work` made of it if it was wanted.
pub(crate) fn on_wanted<T: Send + 'static, E: From<Error>>(
    analyser: &Analyser,
    frames: impl Iterator<Item = std::result::Result<Frame, E>>,
    mut is_wanted: impl FnMut(&Frame) -> bool,
    work: fn(&Analyser, &Frame) -> Result<T>,
) -> impl Iterator<Item = std::result::Result<(Frame, Option<T>), E>> {
    let frames = frames.map(move |next| next.map(|frame| (is_wanted(&frame).then_some(()), frame)));
    let (frames, analyser) =
        (frames.map(|next| next.map(|(wanted, frame)| (frame, wanted))), analyser.clone());
    ahead(frames, |()| true, move |frame, ()| work(&analyser, frame))
}

/// Yields the frames in order, each with what `work` made of its load if it has one. A load that is not `is_heavy` is
/// dealt with on the caller's thread, and no frame is read ahead for it.
pub(crate) fn ahead<L: Send + 'static, T: Send + 'static, E: From<Error>>(
    frames: impl Iterator<Item = std::result::Result<(Frame, Option<L>), E>>,
    is_heavy: impl Fn(&L) -> bool,
    work: impl Fn(&Frame, L) -> Result<T> + Clone + Send + 'static,
) -> impl Iterator<Item = std::result::Result<(Frame, Option<T>), E>> {
    let mut frames = frames.fuse();
    let mut in_flight = InFlight(VecDeque::new());
    let mut window = 1;
    std::iter::from_fn(move || {
        while in_flight.0.len() < window
            && let Some(next) = frames.next()
        {
            let (frame, load) = match next {
                Ok(next) => next,
                Err(error) => return Some(Err(error)),
            };
            let is_heavy = load.as_ref().is_some_and(&is_heavy);
            window = match is_heavy || !in_flight.0.is_empty() {
                true => {
                    (PIXELS_IN_FLIGHT / frame.picture.pixels()).clamp(2, 2 * rayon::current_num_threads())
                }
                false => 1,
            };
            let ((sender, receiver), work) = (mpsc::sync_channel(1), work.clone());
            let task = move || {
                let made = load.map(|load| work(&frame, load)).transpose();
                let _ = sender.send(made.map(|made| (frame, made)));
            };
            if is_heavy {
                rayon::spawn_fifo(task)
            } else {
                task()
            }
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
