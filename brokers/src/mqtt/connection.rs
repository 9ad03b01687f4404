//! A socket that carries packets, and notices when it is dead.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};

use super::packets::{Incoming, Request, Version};
use crate::{Broker, Error, MAX_PAYLOAD_BYTES, PATIENCE, Result};

const KEEP_ALIVE_SECONDS: u16 = 30;
const FAREWELL: Duration = Duration::from_secs(1);
/// The rest of a longer packet is dropped. This leaves room for a topic and properties before the payload.
const MAX_PACKET_BYTES: usize = 4 * MAX_PAYLOAD_BYTES;
/// How many messages are sent ahead of their acknowledgements: at most, and to a broker that states no limit.
const MAX_WINDOW: u16 = 1024;
const USUAL_WINDOW: u16 = 20;

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub(super) struct Connection {
    stream: Box<dyn Duplex>,
    /// The socket under the stream, and its present timeout for reading.
    socket: TcpStream,
    timeout: Duration,
    version: Version,
    pub window: u16,
    /// Whether the broker had kept a session under our name.
    pub has_session: bool,
    /// The longest packet that the broker takes, if it says.
    max_packet: Option<u32>,
    keep_alive: Duration,
    received: BytesMut,
    /// How many bytes of the first packet in `received` have been dropped.
    dropped: usize,
    last_sent: Instant,
    /// When the oldest ping was sent that nothing has followed.
    pinged: Option<Instant>,
}

impl Connection {
    /// A durable session keeps its subscription and its messages while we are away.
    pub fn open(broker: &Broker, client: &str, is_durable: bool) -> Result<Self> {
        for version in [Version::V5, Version::V311] {
            let mut connection = Self::dial(broker, version)?;
            connection.send([Request::Connect {
                broker,
                client,
                keep_alive: KEEP_ALIVE_SECONDS,
                is_durable,
            }])?;
            match connection.receive(PATIENCE)? {
                Some(Incoming::Connected { has_session, window, keep_alive, max_packet }) => {
                    connection.has_session = has_session;
                    connection.max_packet = max_packet;
                    connection.window = window.unwrap_or(USUAL_WINDOW).clamp(1, MAX_WINDOW);
                    let seconds = keep_alive.filter(|&seconds| seconds > 0).unwrap_or(KEEP_ALIVE_SECONDS);
                    connection.keep_alive = Duration::from_secs(seconds.min(KEEP_ALIVE_SECONDS).into());
                    return Ok(connection);
                }
                Some(Incoming::WrongVersion) => {}
                _ => break,
            }
        }
        Err(Error::of("the server does not answer as an MQTT broker does"))
    }

    fn dial(broker: &Broker, version: Version) -> Result<Self> {
        let (host, port) = &broker.servers[0];
        let mut socket = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host.as_str(), *port).to_socket_addrs()? {
            socket = socket.or_else(|_: io::Error| TcpStream::connect_timeout(&address, PATIENCE));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let stream: Box<dyn Duplex> = match &broker.tls {
            Some(tls) => {
                let name = ServerName::try_from(host.clone()).map_err(Error::of)?;
                let session = ClientConnection::new(Arc::new(tls.client()?), name).map_err(Error::of)?;
                Box::new(StreamOwned::new(session, socket.try_clone()?))
            }
            None => Box::new(socket.try_clone()?),
        };
        Ok(Self {
            stream,
            socket,
            timeout: PATIENCE,
            version,
            window: USUAL_WINDOW,
            has_session: false,
            max_packet: None,
            keep_alive: Duration::from_secs(KEEP_ALIVE_SECONDS.into()),
            received: BytesMut::new(),
            dropped: 0,
            last_sent: Instant::now(),
            pinged: None,
        })
    }

    pub fn send<'a>(&mut self, requests: impl IntoIterator<Item = Request<'a>>) -> Result<()> {
        let mut bytes = BytesMut::new();
        for request in requests {
            let start = bytes.len();
            self.version.write(request, &mut bytes)?;
            if let Some(most) = self.max_packet.filter(|most| bytes.len() - start > *most as usize) {
                return Err(Error::refusal_if(
                    true,
                    format!("the broker takes packets of up to {most} bytes"),
                ));
            }
        }
        if !bytes.is_empty() {
            self.stream.write_all(&bytes).and_then(|()| self.stream.flush())?;
            self.last_sent = Instant::now();
        }
        Ok(())
    }

    /// The next packet, or `None` once the socket has been silent for this long.
    pub fn receive(&mut self, wait: Duration) -> Result<Option<Incoming>> {
        loop {
            if let Some(frame) = self.take_frame()? {
                return self.version.read(frame).map(Some);
            }
            if self.last_sent.elapsed() > self.keep_alive / 2 {
                self.send([Request::Ping])?;
                self.pinged.get_or_insert(self.last_sent);
            }
            if self.timeout != wait {
                self.socket.set_read_timeout(Some(wait.max(Duration::from_millis(1))))?;
                self.timeout = wait;
            }
            // Mosquitto holds small packets back until TCP acknowledges the last, which Linux delays by 40 ms.
            #[cfg(target_os = "linux")]
            std::os::linux::net::TcpStreamExt::set_quickack(&self.socket, true)?;
            let mut chunk = [0; 16 << 10];
            match self.stream.read(&mut chunk) {
                Ok(0) => return Err(Error::of("the broker has closed the connection")),
                Ok(length) => self.received.extend_from_slice(&chunk[..length]),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if ![ErrorKind::WouldBlock, ErrorKind::TimedOut].contains(&error.kind()) => {
                    return Err(error.into());
                }
                Err(_) if self.pinged.is_some_and(|then| then.elapsed() > self.keep_alive) => {
                    return Err(Error::of("the broker has stopped answering"));
                }
                Err(_) => return Ok(None),
            }
            self.pinged = None;
        }
    }

    /// The first packet, if all of it has come. One that is too long comes out as a shorter one.
    fn take_frame(&mut self) -> Result<Option<BytesMut>> {
        // After the packet's type comes its length: seven bits a byte, least first, in at most four bytes.
        let digits = self.received.get(1..self.received.len().min(5)).unwrap_or_default();
        let Some(last) = digits.iter().position(|digit| digit & 0x80 == 0) else {
            return if digits.len() < 4 { Ok(None) } else { Err(Error::of("the answer is not MQTT")) };
        };
        let length = digits[..=last].iter().rfold(0, |sum, digit| sum << 7 | usize::from(digit & 0x7F));
        let (start, kept) = (last + 2, length.min(MAX_PACKET_BYTES));
        if self.received.len() + self.dropped < start + length {
            self.dropped += self.received.len().saturating_sub(start + kept);
            self.received.truncate(start + kept);
            return Ok(None);
        }
        let mut frame = self.received.split_to(start + kept);
        self.received.advance(length - kept - std::mem::take(&mut self.dropped));
        if kept < length {
            for (place, digit) in frame[1..start].iter_mut().enumerate() {
                *digit = *digit & 0x80 | (kept >> (7 * place)) as u8 & 0x7F;
            }
        }
        Ok(Some(frame))
    }
}

/// A socket that is simply closed may take our last acknowledgements with it, so the broker gets to close it.
impl Drop for Connection {
    fn drop(&mut self) {
        let end = Instant::now() + FAREWELL;
        let _ =
            self.socket.set_write_timeout(Some(FAREWELL)).and(self.socket.set_read_timeout(Some(FAREWELL)));
        let is_sent = self.send([Request::Disconnect]).is_ok();
        while is_sent
            && Instant::now() < end
            && self.stream.read(&mut [0; 16 << 10]).is_ok_and(|length| length > 0)
        {}
    }
}
