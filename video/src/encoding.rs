//! Encoding pictures, and decoding them again, on a thread of its own.
//!
//! The thread overlaps this work with the decisions. It also keeps x264's large buffers, which come and go
//! with each snippet, out of the heap that the dictionary grows in, where they would leave holes.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};

use crate::av::{Decoder, Encoder, Layout, Offsets, Raster};
use crate::error::Context;
use crate::{Codec, Coding, Error, Packet, Ratio, Result};

/// What the encoder makes of a picture is taken so many pictures later, and never sooner. So nothing that is decided
/// from it depends on the threads' timing.
const LAG: usize = 2;

/// What has come of one job.
#[derive(Default)]
pub(crate) struct Output {
    /// In order of decoding.
    pub packets: Vec<Packet>,
    /// What a reader will get, in the order that the pictures were given.
    pub pictures: Vec<Raster>,
    is_last: bool,
}

enum Job {
    /// The picture of a stored key frame, with its packet.
    Key(Raster, Packet),
    Picture(Raster, Option<Offsets>),
    /// It asks for the next packet of those that the encoder has held back.
    Finish,
}

pub(crate) struct Encoding {
    pub layout: Layout,
    pub codec: Codec,
    /// Hanging up abandons what the encoder holds back.
    jobs: Option<Sender<Job>>,
    outputs: Receiver<Result<Output>>,
    unanswered: usize,
    thread: Option<JoinHandle<()>>,
}

impl Encoding {
    pub fn start(layout: Layout, coding: Coding, period: Ratio) -> Result<Self> {
        let (jobs, inputs) = mpsc::channel();
        let (sender, outputs) = mpsc::channel();
        let (opening, opened) = mpsc::channel();
        let work = move || match Loop::new(layout, coding, period) {
            Ok(mut both) => {
                let _ = opening.send(Ok(both.encoder.codec()));
                let _ = inputs.into_iter().try_for_each(|job| sender.send(both.run(job)));
            }
            Err(error) => drop(opening.send(Err(error))),
        };
        let thread = thread::Builder::new().spawn(work).context("the encoder cannot start")?;
        let codec = opened.recv().map_err(|_| stopped())??;
        Ok(Self { layout, codec, jobs: Some(jobs), outputs, unanswered: 0, thread: Some(thread) })
    }

    /// Has the pictures coded from a stored key frame of the same [`codec`](Self::codec). It must come first.
    ///
    /// An encoder takes no reference from outside. So it codes that frame's picture again, all but exactly, and the
    /// stored packet takes the place of the result. The pictures that come out are decoded from the stored one.
    pub fn start_from(&mut self, picture: Raster, key: Packet) -> Result<()> {
        self.send(Job::Key(picture, key)).map(drop)
    }

    /// Gives the encoder a picture, and returns what has come of an earlier one.
    pub fn add(&mut self, picture: Raster, offsets: Option<Offsets>) -> Result<Output> {
        self.send(Job::Picture(picture, offsets))
    }

    /// Returns the rest a little at a time, so that few decoded pictures are held at once.
    pub fn finish(mut self) -> impl Iterator<Item = Result<Output>> {
        let mut has_ended = false;
        std::iter::from_fn(move || {
            let output = (!has_ended).then(|| self.send(Job::Finish))?;
            has_ended = output.as_ref().map_or(true, |output| output.is_last);
            Some(output)
        })
    }

    fn send(&mut self, job: Job) -> Result<Output> {
        self.jobs.as_ref().and_then(|jobs| jobs.send(job).ok()).ok_or_else(stopped)?;
        self.unanswered += 1;
        if self.unanswered <= LAG {
            return Ok(Output::default());
        }
        self.unanswered -= 1;
        self.outputs.recv().map_err(|_| stopped())?
    }
}

fn stopped() -> Error {
    Error::Footage("the encoder has stopped".into())
}

impl Drop for Encoding {
    fn drop(&mut self) {
        self.jobs = None;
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

/// An encoder, and a decoder of what it makes.
struct Loop {
    encoder: Encoder,
    decoder: Decoder,
    pictures: i64,
    /// What is to take the place of the encoder's first packet.
    key: Option<Packet>,
    /// The encoder's last packets, once it has been asked for them.
    last: Option<std::vec::IntoIter<Packet>>,
}

impl Loop {
    fn new(layout: Layout, coding: Coding, period: Ratio) -> Result<Self> {
        let encoder = Encoder::for_reel(layout, coding, period)?;
        Ok(Self { decoder: Decoder::new(&encoder.codec())?, encoder, pictures: 0, key: None, last: None })
    }

    fn run(&mut self, job: Job) -> Result<Output> {
        let mut output = Output::default();
        let packets = match job {
            Job::Key(picture, packet) => {
                self.key = Some(Packet { is_hidden: true, ..packet });
                self.encoder.encode(&picture, self.pictures, Some(&Offsets::finest()))?
            }
            Job::Picture(picture, offsets) => {
                self.encoder.encode(&picture, self.pictures, offsets.as_ref())?
            }
            Job::Finish => {
                let last = self.last.take().map_or_else(|| self.encoder.finish().map(Vec::into_iter), Ok)?;
                let next = self.last.insert(last).next();
                output.is_last = next.is_none();
                Vec::from_iter(next)
            }
        };
        self.pictures += 1;
        for packet in packets {
            let key = self.key.take();
            self.decode(Some(key.as_ref().unwrap_or(&packet)), &mut output)?;
            output.packets.extend(key.is_none().then_some(packet));
        }
        if output.is_last {
            self.decode(None, &mut output)?;
        }
        Ok(output)
    }

    fn decode(&mut self, packet: Option<&Packet>, output: &mut Output) -> Result<()> {
        self.decoder.send(packet);
        while let Some(decoded) = self.decoder.receive()? {
            output.pictures.push(decoded.raster);
        }
        Ok(())
    }
}
