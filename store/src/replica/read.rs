//! Reading a replica where it is, without a copy.

use std::sync::Arc;

use super::{Replica, Transferred};
use crate::disk::RealDisk;
use crate::folder::{Directory, check_writer};
use crate::{Chain, Observer, Result, Stream};

impl Replica {
    /// The streams of one writer or of all, at their last whole commits, to be read where they are.
    ///
    /// A later call reads only the commits that have arrived since.
    pub fn streams(&mut self, writer: Option<&str>, observer: &dyn Observer) -> Result<Vec<Stream>> {
        writer.map(check_writer).transpose()?;
        self.persist(&mut Transferred::default(), observer, |replica, _| {
            let writers = writer.map_or_else(|| replica.writers(), |writer| Ok(vec![writer.into()]))?;
            let mut streams = Vec::new();
            for writer in writers {
                let chain = Arc::new(replica.chain(&writer)?);
                streams.extend(Stream::all(chain.shown()));
                replica.chains.insert(writer, chain);
            }
            Ok(streams)
        })
    }

    fn chain(&self, writer: &str) -> Result<Chain> {
        if let Some(chain) = self.chains.get(writer).map(|known| known.caught_up()).transpose()?.flatten() {
            return Ok(chain);
        }
        self.open_chain(writer)
    }

    pub(super) fn open_chain(&self, writer: &str) -> Result<Chain> {
        let folder = self.folder(writer);
        // A bucket has no directory. This one names it in messages, and nothing can be put there.
        let named = || Directory::root(Arc::new(RealDisk), folder.path(""), None);
        let directory = self.directory().map_or_else(named, |root| root.join(writer));
        Chain::open_in(folder, directory, writer)
    }
}
