//! Encoding pictures, and decoding them again, on a thread of its own.
//!
//! The thread overlaps this work with the decisions. It also keeps x264's large buffers, which come and go
//! with each snippet, out of the heap that the dictionary grows in, where they would leave holes.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread::{self, JoinHandle};

use crate::av::{Decoder, Encoder, Layout, Raster};
use crate::error::Context;
use crate::{Codec, Packet, Ratio, Result};

/// How many pictures may wait for the encoder.
const WAITING: usize = 2;

pub(crate) enum Output {
    /// In order of decoding.
    Packet(Packet),
    /// What a reader will get, in the order that the pictures were given.
    Picture(Raster),
}

pub(crate) struct Encoding {
    pub layout: Layout,
    /// `None` asks for what the encoder holds back. Hanging up abandons that.
    pictures: Option<SyncSender<Option<Arc<Raster>>>>,
    outputs: Receiver<Result<Output>>,
    thread: Option<JoinHandle<()>>,
}

impl Encoding {
    pub fn start(layout: Layout, crf: u8, period: Ratio) -> Result<Self> {
        let ((pictures, inputs), (sender, outputs)) = (mpsc::sync_channel(WAITING), mpsc::channel());
        let work = move || {
            let encoded = Encoder::for_reel(layout, crf, period).and_then(|it| encode(it, inputs, &sender));
            let _ = encoded.map_err(|error| sender.send(Err(error)));
        };
        let thread = thread::Builder::new().spawn(work).context("the encoder cannot start")?;
        Ok(Self { layout, pictures: Some(pictures), outputs, thread: Some(thread) })
    }

    /// Gives the encoder a picture, and returns whatever is ready.
    pub fn add(&self, picture: Arc<Raster>) -> impl Iterator<Item = Result<Output>> {
        self.send(Some(picture));
        self.outputs.try_iter()
    }

    /// Returns the rest, as it becomes ready.
    pub fn finish(&self) -> impl Iterator<Item = Result<Output>> {
        self.send(None);
        self.outputs.iter()
    }

    /// A thread that has stopped has left its error among the outputs.
    fn send(&self, picture: Option<Arc<Raster>>) {
        let _ = self.pictures.as_ref().map(|pictures| pictures.send(picture));
    }
}

impl Drop for Encoding {
    fn drop(&mut self) {
        self.pictures = None;
        let _ = self.thread.take().map(JoinHandle::join);
        release_free_memory();
    }
}

/// glibc keeps freed pages that lie between live ones. After a few snippets they outweigh the dictionary.
fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "the standard library has no way to ask for this")]
    {
        // SAFETY: this is glibc's signature, and the function may be called at any time.
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

fn encode(
    mut encoder: Encoder,
    pictures: Receiver<Option<Arc<Raster>>>,
    outputs: &Sender<Result<Output>>,
) -> Result<()> {
    let mut decoder = Decoder::new(&Codec::h264())?;
    let mut pass_on = |packet: Option<Packet>| {
        decoder.send(packet.as_ref());
        let _ = packet.map(|packet| outputs.send(Ok(Output::Packet(packet))));
        while let Some(decoded) = decoder.receive()? {
            let _ = outputs.send(Ok(Output::Picture(decoded.raster)));
        }
        Ok(())
    };
    for (number, picture) in (0..).zip(pictures) {
        let Some(picture) = picture else {
            return encoder.finish()?.into_iter().map(Some).chain([None]).try_for_each(pass_on);
        };
        encoder.encode(&picture, number)?.into_iter().map(Some).try_for_each(&mut pass_on)?;
    }
    Ok(())
}
