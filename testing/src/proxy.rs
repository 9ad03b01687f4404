//! A relay on loopback that counts the bytes of a TCP service, and can cut the line.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::sync::{Arc, Mutex};
use std::thread;

/// It stops listening when it is dropped.
pub struct Proxy {
    /// Its port on 127.0.0.1.
    pub port: u16,
    meter: Arc<Meter>,
}

#[derive(Default)]
struct Meter {
    bytes: AtomicU64,
    requests: AtomicU64,
    /// Past this many bytes the line is cut, unless it is 0.
    cut_at: AtomicU64,
    stays_cut: AtomicBool,
    is_closed: AtomicBool,
    /// What the next PUT gets in place of the server's answer.
    answer: Mutex<Option<String>>,
    /// Whether each PUT with `If-None-Match` gets the status 501.
    refuses_conditions: AtomicBool,
    /// The port to relay to.
    target: AtomicU16,
}

impl Proxy {
    /// Relays to another port on 127.0.0.1.
    pub fn to(port: u16) -> io::Result<Self> {
        let (listener, meter) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Arc::<Meter>::default());
        let proxy = Self { port: listener.local_addr()?.port(), meter: meter.clone() };
        proxy.redirect(port);
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !meter.is_closed.load(SeqCst)) {
                let port = meter.target.load(SeqCst);
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) else { continue };
                let [client, server] = [client, server].map(Arc::new);
                for (from, to) in [(client.clone(), server.clone()), (server, client)] {
                    let meter = meter.clone();
                    thread::spawn(move || meter.relay(&from, &to));
                }
            }
        });
        Ok(proxy)
    }

    /// Relays later connections to another port.
    pub fn redirect(&self, port: u16) {
        self.meter.target.store(port, SeqCst);
    }

    /// The TCP payload so far, in both directions.
    pub fn bytes(&self) -> u64 {
        self.meter.bytes.load(SeqCst)
    }

    /// The HTTP requests so far.
    pub fn requests(&self) -> u64 {
        self.meter.requests.load(SeqCst)
    }

    /// Breaks the connection that passes this many more bytes and, if it `stays`, every later one.
    pub fn cut_after(&self, bytes: u64, stays: bool) {
        self.meter.stays_cut.store(stays, SeqCst);
        self.meter.cut_at.store(self.bytes() + bytes, SeqCst);
    }

    /// Answers the next PUT of a few bytes itself, and does not pass it on.
    pub fn answer_next_put(&self, status: u16, body: &str) {
        if let Ok(mut answer) = self.meter.answer.lock() {
            *answer = Some(response(status, body));
        }
    }

    /// Answers each conditional PUT as a server does that has none.
    pub fn refuse_conditions(&self) {
        self.meter.refuses_conditions.store(true, SeqCst);
    }

    /// Ends a cut.
    pub fn mend(&self) {
        self.meter.cut_at.store(0, SeqCst);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.meter.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} No\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
}

impl Meter {
    fn own_answer(&self, request: &[u8]) -> Option<String> {
        let head = String::from_utf8_lossy(request.strip_prefix(b"PUT /")?).to_lowercase();
        if self.refuses_conditions.load(SeqCst) && head.contains("\nif-none-match:") {
            return Some(response(501, "<Error><Code>NotImplemented</Code><Message>no</Message></Error>"));
        }
        self.answer.lock().ok()?.take()
    }

    fn relay(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..count];
            if let Some(answer) = self.own_answer(bytes) {
                from.write_all(answer.as_bytes())?;
                return io::copy(&mut from, &mut io::sink()).map(drop);
            }
            if (1..=self.bytes.load(SeqCst) + count as u64).contains(&self.cut_at.load(SeqCst)) {
                if !self.stays_cut.load(SeqCst) {
                    self.cut_at.store(0, SeqCst);
                }
                return from.shutdown(Shutdown::Both).and(to.shutdown(Shutdown::Both));
            }
            self.bytes.fetch_add(count as u64, SeqCst);
            let is_request = ["GET /", "PUT /", "HEAD /", "POST /", "DELETE /"]
                .iter()
                .any(|it| bytes.starts_with(it.as_bytes()));
            self.requests.fetch_add(is_request.into(), SeqCst);
            to.write_all(bytes)?;
        }
        to.shutdown(Shutdown::Write)
    }
}
