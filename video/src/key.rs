//! A stored key frame, from which later reels of the same scene are coded without one of their own.

use std::sync::Arc;

use crate::av::Raster;
use crate::blocks::Blocks;
use crate::reel::Feed;
use crate::regions::Changes;
use crate::{Analyser, Codec, Coded, Packet, Picture, Result};

/// The first packet of a reel.
pub struct Key {
    codec: Codec,
    pub(crate) packet: Packet,
    pub(crate) picture: Raster,
    pub(crate) blocks: Blocks,
}

impl Key {
    /// The key frame of a reel, if it is of a kind that others can be coded from.
    pub fn of(coded: &Coded, analyser: &Analyser) -> Result<Option<Self>> {
        let Some(packet) = coded.packets.first().filter(|_| coded.codec.name == "h264") else {
            return Ok(None);
        };
        let (codec, packet) = (coded.codec.clone(), Packet { is_hidden: false, ..packet.clone() });
        let alone = Coded::new(codec.clone(), vec![packet.clone()]);
        let Some(decoded) = Feed::new(Arc::new(alone))?.next()? else { return Ok(None) };
        let blocks = analyser.blocks(&Picture::of_raster(decoded.raster.share()))?;
        Ok(Some(Self { codec, packet, picture: decoded.raster, blocks }))
    }

    /// Whether an encoder that gives this codec can go on from it, and half of a picture is still the same.
    pub(crate) fn suits(&self, codec: &Codec, picture: &Blocks, limit: u8) -> bool {
        *codec == self.codec && {
            let changes = Changes::between(picture, &self.blocks, limit).regions.values;
            2 * changes.iter().filter(|change| **change > 0).count() <= changes.len()
        }
    }
}
