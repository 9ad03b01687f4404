//! The stored pictures of one snippet, and reading them back.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::av::{Decoded, Decoder};
use crate::{Codec, Correction, Error, Packet, Picture, Result, Setup};

/// Pictures, numbered from 0, that can be decoded with nothing else at hand.
#[derive(Clone, Debug)]
pub enum Reel {
    /// Image files, byte for byte.
    Files(Vec<Arc<[u8]>>),
    /// Video, whose pictures are numbered in order of display.
    Coded(Arc<Coded>),
}

impl Reel {
    /// The size of the files or packets.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Files(files) => files.iter().map(|file| file.len()).sum(),
            Self::Coded(coded) => coded.bytes(),
        }
    }
}

/// Packets that start at a key frame.
#[derive(Debug)]
pub struct Coded {
    /// How to decode them.
    pub codec: Codec,
    /// In order of decoding.
    pub packets: Vec<Packet>,
    /// By a picture's number, what is added to it once it has been decoded.
    pub corrections: BTreeMap<usize, Vec<Correction>>,
}

/// Where one of a reel's pictures comes from.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    /// The number of its packet.
    pub packet: usize,
    /// Whether decoding can start there.
    pub is_key: bool,
}

impl Coded {
    /// Finds each picture's packet by decoding them all. There is no answer if any is damaged.
    pub fn order(&self) -> Result<Option<Vec<Order>>> {
        let numbered =
            (0..).zip(&self.packets).map(|(number, packet)| Packet { time: Some(number), ..packet.clone() });
        let mut feed = Feed::new(Self::new(self.codec.clone(), numbered.collect()).into())?;
        let mut order = Vec::new();
        while let Some(Decoded { time, is_key, .. }) = feed.next()? {
            let packet =
                time.and_then(|time| time.try_into().ok()).filter(|packet| *packet < self.packets.len());
            order.push(packet.map(|packet| Order { packet, is_key }));
        }
        Ok(order.into_iter().collect::<Option<_>>().filter(|_| feed.decoder.faults == 0))
    }

    /// Packets whose pictures need no correction.
    pub fn new(codec: Codec, packets: Vec<Packet>) -> Self {
        Self { codec, packets, corrections: BTreeMap::new() }
    }

    /// Adds packets of an encoder, which may be another than that of the earlier ones.
    pub(crate) fn extend(this: &mut Option<Self>, codec: &Codec, mut packets: Vec<Packet>) {
        let coded = this.get_or_insert_with(|| Self::new(codec.clone(), Vec::new()));
        let mut setups = coded.packets.iter().rev().flat_map(|packet| &packet.setup);
        if let Some(first) = packets.first_mut().filter(|first| first.is_key)
            && *setups.next().map_or(&coded.codec.header, |(_, header)| header) != codec.header
        {
            first.setup = vec![(Setup::Header, codec.header.clone())];
        }
        coded.packets.extend(packets);
    }

    /// The size of the packets, and about that of the corrections.
    pub fn bytes(&self) -> usize {
        let corrections: usize = self.corrections.values().flatten().map(Correction::bytes).sum();
        corrections + self.packets.iter().map(|packet| packet.data.len()).sum::<usize>()
    }
}

/// Feeds a decoder no further than the next picture takes.
pub(crate) struct Feed {
    pub decoder: Decoder,
    pub coded: Arc<Coded>,
    /// How many packets have been sent. The end of the packets counts as one more.
    pub sent: usize,
    /// Whether the packets end here, and the decoder is to give up the pictures that it holds back.
    pub drains: bool,
}

impl Feed {
    pub fn new(coded: Arc<Coded>) -> Result<Self> {
        Ok(Self { decoder: Decoder::new(&coded.codec)?, coded, sent: 0, drains: true })
    }

    pub fn next(&mut self) -> Result<Option<Decoded>> {
        loop {
            let picture = self.decoder.receive()?;
            if picture.is_some() || self.sent == self.coded.packets.len() + usize::from(self.drains) {
                return Ok(picture);
            }
            self.decoder.send(self.coded.packets.get(self.sent));
            self.sent += 1;
        }
    }
}

/// Reads a reel's pictures. Going forward is cheap; going back decodes the reel again from its start.
pub struct Player {
    reel: Reel,
    feed: Option<Feed>,
    /// The number of the picture that the feed gives next.
    position: usize,
    is_sequel: bool,
}

impl Player {
    /// Starts at the reel's first picture.
    pub fn new(reel: Reel) -> Self {
        Self { reel, feed: None, position: 0, is_sequel: false }
    }

    /// Goes on to a reel whose packets continue this one's. The new player cannot go back.
    pub fn into_sequel(self, reel: Reel) -> Result<Self> {
        let (Reel::Coded(before), Reel::Coded(coded)) = (self.reel, &reel) else {
            return Err(Error::Footage("image files cannot be continued".into()));
        };
        let mut feed = self.feed.map_or_else(|| Feed::new(before), Ok)?;
        feed.drains = false;
        while feed.sent <= feed.coded.packets.len() && feed.next()?.is_some() {}
        let feed = Feed { coded: coded.clone(), sent: 0, drains: true, ..feed };
        Ok(Self { reel, feed: Some(feed), position: 0, is_sequel: true })
    }

    /// Whether the picture with this number can still be had.
    pub fn can_reach(&self, number: usize) -> bool {
        !self.is_sequel || self.position <= number
    }

    /// The picture with this number. `passing` is shown each one that had to be decoded on the way.
    pub fn picture(&mut self, number: usize, mut passing: impl FnMut(usize, Picture)) -> Result<Picture> {
        let absent = || Error::Footage(format!("it has no picture {number}"));
        let coded = match &self.reel {
            Reel::Files(files) => return Picture::from_file(files.get(number).ok_or_else(absent)?.clone()),
            Reel::Coded(coded) => coded,
        };
        let feed = match &mut self.feed {
            Some(feed) if self.position <= number => feed,
            _ if self.is_sequel => return Err(absent()),
            feed => {
                self.position = 0;
                feed.insert(Feed::new(coded.clone())?)
            }
        };
        loop {
            let mut raster = feed.next()?.ok_or_else(absent)?.raster;
            coded
                .corrections
                .get(&self.position)
                .map(|corrections| raster.correct(corrections))
                .transpose()?;
            let picture = Picture::of_raster(raster);
            self.position += 1;
            if self.position > number {
                return Ok(picture);
            }
            passing(self.position - 1, picture);
        }
    }
}
