use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::service::Service;
use super::settings::mechanism;
use super::terminal::Reply;
use crate::relay::{self, Broker, Options};
use crate::stats::count;
use crate::{Error, Result};

const PASSWORD: &str = "RIPPLESTREAM_BROKER_PASSWORD";

#[derive(Args)]
#[command(after_help = format!("A password may be in the URL, or in {PASSWORD}."))]
pub(super) struct Relay {
    /// The store's folder
    store: PathBuf,
    /// The broker: mqtt://, kafka:// or nats://[USER@]HOST[:PORT], or for TLS mqtts://, kafkas:// or natss://
    url: String,
    /// Publish only the streams that match, where * stands for any text [default: all series]
    #[arg(long, value_name = "PATTERN")]
    stream: Vec<String>,
    /// Start each topic with the name of its edge
    #[arg(long)]
    prefix: bool,
    /// The name under which to keep the place in the store [default: one for each broker]
    #[arg(long)]
    name: Option<String>,
    /// On the first run for these streams, leave out what the store has already
    #[arg(long)]
    from_now: bool,
    /// Have an MQTT broker keep each topic's last message for those who subscribe later
    #[arg(long)]
    retain: bool,
    /// Pass over a message that the broker keeps refusing, rather than wait at it
    #[arg(long)]
    skip_refused: bool,
    /// Exit once all that is there has been published
    #[arg(long)]
    once: bool,
    /// The authorities that may vouch for the broker [default: the system's]
    #[arg(long, value_name = "FILE.pem", help_heading = "Credentials")]
    ca_file: Option<PathBuf>,
    /// Our own certificate
    #[arg(long, value_name = "FILE.pem", requires = "key_file", help_heading = "Credentials")]
    cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE.pem", requires = "cert_file", help_heading = "Credentials")]
    key_file: Option<PathBuf>,
    /// For Kafka: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 [default: PLAIN]
    #[arg(long, value_name = "NAME", value_parser = mechanism, help_heading = "Credentials")]
    sasl_mechanism: Option<String>,
}

impl Relay {
    pub fn run(self, wants_json: bool) -> Result<Reply> {
        // Were clap to parse the URL, its message would quote the password.
        let mut broker = self.url.parse::<Broker>().map_err(|error| Error::Usage(error.to_string()))?;
        broker.password = broker.password.or(std::env::var(PASSWORD).ok().map(Into::into));
        broker.mechanism = self.sasl_mechanism;
        match (&mut broker.tls, self.ca_file, self.cert_file.zip(self.key_file)) {
            (Some(tls), ca, identity) => (tls.ca, tls.identity) = (ca, identity),
            (None, None, None) => {}
            _ => {
                return Err(Error::Usage(
                    "certificates need a URL with mqtts://, kafkas:// or natss://".into(),
                ));
            }
        }
        let Self { stream: streams, prefix, name, from_now, retain, skip_refused, once, .. } = self;
        let options = Options { streams, prefix, name, from_now, retain, skip_refused, once };
        let published = relay::run(&self.store, &broker, &options, &Service::start(wants_json)?)?;
        Ok(Reply::new(
            format!("published {}", count(published, "message")),
            &json!({ "published": published }),
        ))
    }
}
