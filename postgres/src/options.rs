//! Where the server listens, whom it lets in, and what a query may use.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ripplestream_settings::{Fault, Given};

const PORT: u16 = 5433;

/// The settings of a [`Server`](crate::Server).
#[derive(Clone, Debug, ripplestream_settings::Options)]
#[non_exhaustive]
pub struct ServeOptions {
    /// Listen on this address and port, or on this port of loopback. The default is 127.0.0.1:5433. Any address but
    /// loopback needs a password and a certificate.
    #[option(value = "ADDRESS", with = address)]
    pub listen: SocketAddr,
    /// A file whose first line is the password that clients must give, under any user's name.
    #[option(value = "FILE")]
    pub password_file: Option<PathBuf>,
    /// The server's certificate, followed by any between it and its authority. Clients must then use TLS.
    #[option(value = "FILE.pem")]
    pub cert_file: Option<PathBuf>,
    /// Its key.
    #[option(value = "FILE.pem")]
    pub key_file: Option<PathBuf>,
    /// Stop a query that needs more memory than this. The default is 512MB.
    #[option(value = "SIZE", with = Given::size)]
    pub memory: u64,
    /// Stop a query that takes longer than this, with the sending of its rows. The default is 60s.
    #[option(value = "DURATION", with = Given::duration)]
    pub timeout: Duration,
    /// Refuse clients past this number. The default is 32.
    #[option(value = "N")]
    pub connections: usize,
    /// Serve the values as they were written, from the exact layer.
    pub exact: bool,
}

impl Default for ServeOptions {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, PORT).into(),
            password_file: None,
            cert_file: None,
            key_file: None,
            memory: 512_000_000,
            timeout: Duration::from_secs(60),
            connections: 32,
            exact: false,
        }
    }
}

fn address(given: Given) -> ripplestream_settings::Result<SocketAddr> {
    let text = given.text()?.trim().replace("localhost", "127.0.0.1");
    let with_host = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    let with_port = || text.parse().map(|host| SocketAddr::new(host, PORT));
    let address = with_host.or_else(|_| text.parse()).or_else(|_| with_port());
    address.map_err(|_| Fault::new("give an address and a port, as in 127.0.0.1:5433 or [::1]:5433"))
}
