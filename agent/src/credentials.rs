//! How a broker is trusted and answered, for the agent's sources and for the relay.

use std::path::PathBuf;

use ripplestream_brokers::Broker;
use ripplestream_settings::{Fault, Given, Options};

/// The SASL mechanisms that Kafka's client is built with.
const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

#[derive(Default, Options)]
#[options(heading = "Credentials")]
pub(crate) struct Credentials {
    /// The authorities that may vouch for the broker. The default is the system's.
    #[option(value = "FILE.pem")]
    ca_file: Option<PathBuf>,
    /// Our own certificate.
    #[option(value = "FILE.pem")]
    cert_file: Option<PathBuf>,
    /// Its key.
    #[option(value = "FILE.pem")]
    key_file: Option<PathBuf>,
    /// For Kafka: PLAIN, which is the default, SCRAM-SHA-256 or SCRAM-SHA-512.
    #[option(value = "NAME", with = mechanism)]
    sasl_mechanism: Option<String>,
}

fn mechanism(given: Given) -> ripplestream_settings::Result<String> {
    let name = given.text()?;
    let known = MECHANISMS.into_iter().find(|known| known.eq_ignore_ascii_case(name));
    known.map(String::from).ok_or_else(|| Fault::new("choose PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"))
}

impl Credentials {
    /// Gives them to a broker. The error has the key that is at fault.
    pub fn apply(self, broker: &mut Broker) -> Result<(), (&'static str, String)> {
        broker.mechanism = self.sasl_mechanism;
        let files =
            [("ca_file", &self.ca_file), ("cert_file", &self.cert_file), ("key_file", &self.key_file)];
        let Some((first, _)) = files.into_iter().find(|(_, file)| file.is_some()) else { return Ok(()) };
        let plain = "the URL asks for no TLS; start it with mqtts://, kafkas:// or natss://";
        let tls = broker.tls.as_mut().ok_or((first, plain.into()))?;
        if self.cert_file.is_some() != self.key_file.is_some() {
            let lone = if self.key_file.is_some() { "key_file" } else { "cert_file" };
            return Err((lone, "--cert-file and --key-file go together".into()));
        }
        tls.ca = self.ca_file;
        tls.check().map_err(|fault| (first, fault.to_string()))?;
        tls.identity = self.cert_file.zip(self.key_file);
        tls.check().map_err(|fault| ("cert_file", fault.to_string()))
    }
}
