use std::path::PathBuf;

use clap::Args;
use ripplestream_engine::Engine;
use ripplestream_errors::{Error, Result};
use ripplestream_streams::text::count;
use serde_json::json;

use super::flags::Flags;
use super::service::Service;
use super::terminal::Reply;
use crate::credentials::Credentials;
use crate::relay::{self, Broker, Options};

const PASSWORD: &str = "RIPPLESTREAM_BROKER_PASSWORD";

#[derive(Args)]
#[command(after_help = format!("A password may be in the URL, or in {PASSWORD}."))]
pub(super) struct Relay {
    /// The store's folder
    store: PathBuf,
    /// The broker: mqtt://, kafka:// or nats://[USER@]HOST[:PORT], or for TLS mqtts://, kafkas:// or natss://
    url: String,
    #[command(flatten)]
    flags: Flags<Options>,
    #[command(flatten)]
    credentials: Flags<Credentials>,
}

impl Relay {
    pub fn run(self, engine: &Engine, wants_json: bool) -> Result<Reply> {
        // Were clap to parse the URL, its message would quote the password.
        let mut broker = self.url.parse::<Broker>().map_err(|error| Error::Usage(error.to_string()))?;
        broker.password = broker.password.or(std::env::var(PASSWORD).ok().map(Into::into));
        self.credentials.options()?.apply(&mut broker).map_err(|(_, fault)| Error::Usage(fault))?;
        let options = Options { engine: engine.clone(), ..self.flags.options()? };
        let published = relay::run(&self.store, &broker, &options, &Service::start(wants_json)?)?;
        Ok(Reply::new(
            format!("published {}", count(published, "message")),
            &json!({ "published": published }),
        ))
    }
}
