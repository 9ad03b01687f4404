//! Enough of the NATS protocol to fill a server and to read it back, with every byte in view.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

/// A connection to a server on 127.0.0.1.
pub struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
}

impl Client {
    /// Connects, and subscribes to a subject, to which the answers to its requests come too.
    pub fn connect(port: u16, subject: &str) -> io::Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_read_timeout(Some(Duration::from_secs(120)))?;
        socket.set_nodelay(true)?;
        let mut client = Self { input: BufReader::new(socket.try_clone()?), output: BufWriter::new(socket) };
        write!(client.output, "CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\nPING\r\n")?;
        client.output.flush()?;
        while !client.line()?.starts_with("PONG") {}
        Ok(client)
    }

    /// Sends a message, without waiting.
    pub fn publish(&mut self, subject: &str, payload: &str) -> io::Result<()> {
        write!(self.output, "PUB {subject} {}\r\n{payload}\r\n", payload.len())
    }

    /// Sends a message whose answer is to go to `inbox`, and waits for the next message.
    pub fn request(&mut self, subject: &str, inbox: &str, payload: &str) -> io::Result<String> {
        self.publish(&format!("{subject} {inbox}"), payload)?;
        self.receive()
    }

    /// The next message's payload.
    pub fn receive(&mut self) -> io::Result<String> {
        loop {
            self.output.flush()?;
            let line = self.line()?;
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["PING"] => self.output.write_all(b"PONG\r\n")?,
                ["MSG", .., length] => {
                    let mut payload = vec![0; length.parse::<usize>().map_err(io::Error::other)? + 2];
                    self.input.read_exact(&mut payload)?;
                    return Ok(String::from_utf8_lossy(&payload[..payload.len() - 2]).into());
                }
                ["-ERR", ..] => return Err(io::Error::other(line)),
                _ => {}
            }
        }
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if self.input.read_line(&mut line)? == 0 {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(line)
        }
    }
}
