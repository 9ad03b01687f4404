//! A relay on loopback that emulates a slow link, by its bandwidth and its delay. It loses nothing.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Connections take turns with this many bytes each.
const PACKET_BYTES: usize = 1448;

/// What a link can do. All connections share it.
#[derive(Clone, Copy)]
pub struct Shape {
    /// Megabits a second, from the server.
    pub outward: f64,
    /// Megabits a second, to the server.
    pub inward: f64,
    /// Without any queue.
    pub round_trip: Duration,
}

/// It stops listening when it is dropped.
pub struct Line {
    /// Its port on 127.0.0.1.
    pub port: u16,
    is_closed: Arc<AtomicBool>,
}

struct Direction {
    megabits: f64,
    delay: Duration,
    /// When all that has been accepted will have been sent.
    free: Mutex<Instant>,
}

impl Line {
    /// Relays to a server on 127.0.0.1.
    pub fn to(port: u16, Shape { outward, inward, round_trip }: Shape) -> io::Result<Self> {
        let (listener, is_closed) =
            (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, Arc::<AtomicBool>::default());
        let line = Self { port: listener.local_addr()?.port(), is_closed: is_closed.clone() };
        let directions = [outward, inward].map(|megabits| {
            Arc::new(Direction { megabits, delay: round_trip / 2, free: Instant::now().into() })
        });
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)) {
                let [outward, inward] = directions.clone();
                thread::spawn(move || {
                    // The server hears of a connection at the end of TCP's handshake.
                    thread::sleep(round_trip * 3 / 2);
                    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
                    thread::scope(|scope| {
                        scope.spawn(|| outward.carry(&server, &client));
                        inward.carry(&client, &server)
                    })
                });
            }
        });
        Ok(line)
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Direction {
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        let sleep_until = |time: Instant| thread::sleep(time.saturating_duration_since(Instant::now()));
        let (sender, packets) = mpsc::channel::<(Instant, Vec<u8>)>();
        to.set_nodelay(true)?;
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut buffer = [0; PACKET_BYTES];
                while let Ok(count @ 1..) = from.read(&mut buffer) {
                    let end = self.book(count);
                    if sender.send((end + self.delay, buffer[..count].into())).is_err() {
                        break;
                    }
                    // The next is booked a little early, so that a late wake-up costs no bandwidth.
                    sleep_until(end - Duration::from_millis(5));
                }
            });
            let _ = packets.into_iter().try_for_each(|(due, packet)| {
                sleep_until(due);
                to.write_all(&packet)
            });
            to.shutdown(Shutdown::Both)
        })
    }

    /// Returns when a packet's last bit is sent.
    fn book(&self, bytes: usize) -> Instant {
        let mut free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        *free = Instant::now().max(*free) + Duration::from_secs_f64(8e-6 * bytes as f64 / self.megabits);
        *free
    }
}
