//! Bodies that are too large for a message, in NATS's object store.
//!
//! Each has a bucket of its own, since only deleting the bucket frees the chunks of an object that was cut short.

use std::time::SystemTime;

use async_nats::jetstream::object_store::{Config, ObjectMetadata};
use async_nats::jetstream::stream::StorageType;
use bytes::Bytes;
use futures_util::{StreamExt, future};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::connection::{Connection, LIFETIME};
use crate::wire::{BUCKET, Id, Packet, PacketKind};
use crate::{MAX_ITEM_BYTES, Result, failed};

const NAME: &str = "body";

/// The place of an item's input, or of one worker's output for it.
pub struct Object<'a> {
    connection: &'a Connection,
    bucket: String,
}

impl<'a> Object<'a> {
    pub fn input(connection: &'a Connection, job: Id, ticket: u64) -> Self {
        Self { connection, bucket: format!("{BUCKET}-{job}-{ticket}") }
    }

    pub fn output(connection: &'a Connection, job: Id, ticket: u64, device: Id) -> Self {
        Self { connection, bucket: format!("{BUCKET}-{job}-{ticket}-{device}") }
    }

    /// Moves a packet's body here if it is too large for a message, and returns whether it was.
    pub async fn take(&self, packet: &mut Packet) -> Result<bool> {
        let most = self.connection.data.max_payload();
        if Packet::HEADER_BYTES + packet.body.len() <= most {
            return Ok(false);
        }
        let put = async {
            let (bucket, storage) = (self.bucket.clone(), StorageType::Memory);
            let settings = Config { bucket, storage, max_age: LIFETIME, ..Config::default() };
            let bucket = self.connection.queues.create_object_store(settings).await.map_err(failed)?;
            let object = ObjectMetadata { name: NAME.into(), chunk_size: Some(most), ..Default::default() };
            bucket.put(object, &mut &packet.body[..]).await.map_err(failed)
        };
        if let Err(cause) = put.await {
            self.discard().await;
            return Err(failed(format!("the server's object store has refused it: {cause}")));
        }
        (packet.kind, packet.body) = (PacketKind::Stored, Bytes::new());
        Ok(true)
    }

    pub async fn fetch(&self) -> Result<Bytes> {
        let bucket = self.connection.queues.get_object_store(&self.bucket).await.map_err(failed)?;
        let object = bucket.get(NAME).await.map_err(failed)?;
        let (mut limited, mut body) = (object.take(MAX_ITEM_BYTES as u64 + 1), Vec::new());
        match timeout(LIFETIME / 12, limited.read_to_end(&mut body)).await.map_err(failed)?.map_err(failed)? {
            ..=MAX_ITEM_BYTES => Ok(body.into()),
            _ => Err(failed("an object is larger than any item")),
        }
    }

    /// One that cannot be deleted now is left to [`sweep`].
    pub async fn discard(&self) {
        let _ = self.connection.api.delete_object_store(&self.bucket).await;
    }
}

/// Deletes a job's buckets, and any others whose objects have expired.
pub async fn sweep(connection: &Connection, job: Id) {
    let (ours, own) = (format!("OBJ_{BUCKET}-"), format!("OBJ_{BUCKET}-{job}-"));
    let streams = connection.api.streams().take_while(|stream| future::ready(stream.is_ok()));
    let streams: Vec<_> = streams.collect().await;
    let spent = streams.into_iter().flatten().filter(|stream| {
        let has_expired = SystemTime::from(stream.created).elapsed().is_ok_and(|age| age > LIFETIME);
        let name = &stream.config.name;
        name.starts_with(&own) || (name.starts_with(&ours) && has_expired && stream.state.messages == 0)
    });
    future::join_all(spent.map(|stream| connection.api.delete_stream(stream.config.name))).await;
}
