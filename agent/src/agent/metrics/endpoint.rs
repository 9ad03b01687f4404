//! The port that serves the metrics. Each client has a thread and a deadline, so a slow one holds up nothing.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use httparse::{EMPTY_HEADER, Request, Status};

use crate::agent::Shared;

/// The limits on a client, and on how many are served at once.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: usize = 16 << 10;
const MAX_HEADERS: usize = 100;
const MAX_CLIENTS: usize = 64;

/// Answers until the agent stops. It takes a connection to make it notice that.
pub(in crate::agent) fn serve(shared: &Arc<Shared>, listener: &TcpListener) {
    let mut clients: Vec<JoinHandle<_>> = Vec::new();
    for client in listener.incoming().take_while(|_| !shared.stop.is_raised()) {
        clients.retain(|client| !client.is_finished());
        if clients.len() == MAX_CLIENTS {
            continue;
        }
        // A client must not keep a stopped agent's files open.
        let agent = Arc::downgrade(shared);
        match client.and_then(|client| thread::Builder::new().spawn(move || answer(&agent, client))) {
            Ok(client) => clients.push(client),
            Err(_) => _ = shared.stop.wait(Duration::from_millis(50)),
        }
    }
}

fn answer(agent: &Weak<Shared>, mut client: TcpStream) -> io::Result<()> {
    let (status, body) = if asks_for_metrics(&mut client)? {
        ("200 OK", agent.upgrade().ok_or(ErrorKind::NotConnected)?.metrics_text())
    } else {
        ("404 Not Found", "Metrics are at /metrics.\n".into())
    };
    let headers = format!("Content-Type: {}; charset=utf-8\r\nConnection: close", prometheus::TEXT_FORMAT);
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    client.set_write_timeout(Some(PATIENCE))?;
    client.write_all(response.as_bytes())
}

fn asks_for_metrics(client: &mut TcpStream) -> io::Result<bool> {
    let deadline = Instant::now() + PATIENCE;
    let mut head = vec![0; MAX_REQUEST_BYTES];
    let mut length = 0;
    loop {
        let time_left = deadline.checked_duration_since(Instant::now()).ok_or(ErrorKind::TimedOut)?;
        client.set_read_timeout(Some(time_left))?;
        match client.read(&mut head[length..])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            more => length += more,
        }
        let mut headers = [EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        if let Status::Complete(_) = request.parse(&head[..length]).map_err(io::Error::other)? {
            let path = request.path.and_then(|target| target.split('?').next());
            return Ok(request.method == Some("GET") && matches!(path, Some("/" | "/metrics")));
        }
    }
}
