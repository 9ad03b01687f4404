//! Real brokers on loopback, for tests and benchmarks.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// A server's process, which ends when this is dropped.
pub struct Server {
    /// Its port on 127.0.0.1.
    pub port: u16,
    command: Command,
    process: Option<Child>,
}

/// Where a program is. Debian keeps servers outside an ordinary user's path.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH")?).chain(["/usr/sbin".into()]).collect();
    folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// A port that is free. It lies below those that the system hands out, so it stays free while its server is down.
pub fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        (10_000 + (std::process::id() % 200 * 100 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16
    };
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    std::iter::repeat_with(next).take(20_000).find(is_free).expect("some port is free")
}

impl Server {
    /// Starts Mosquitto with its files in a folder. It has the settings that `docs/agent.md` asks for, then these.
    pub fn mosquitto(folder: &Path, settings: &str) -> io::Result<Self> {
        let port = free_port();
        let own = format!("user root\npersistence true\npersistence_file {port}.db\nmax_queued_messages 0");
        let settings = format!("{own}\nlistener {port} 127.0.0.1\nallow_anonymous true\n{settings}\n");
        Self::start("mosquitto", folder, port, &settings)
    }

    /// Starts a NATS server with JetStream, and with its files in a folder.
    pub fn nats(folder: &Path, settings: &str) -> io::Result<Self> {
        let port = free_port();
        let own = format!(
            "listen: 127.0.0.1:{port}\nserver_name: test\njetstream {{ store_dir: \"nats-{port}\" }}"
        );
        Self::start("nats-server", folder, port, &format!("{own}\n{settings}\n"))
    }

    /// Starts a plain NATS server, as a leaf node is.
    pub fn nats_without_jetstream(folder: &Path, settings: &str) -> io::Result<Self> {
        let port = free_port();
        Self::start("nats-server", folder, port, &format!("listen: 127.0.0.1:{port}\n{settings}\n"))
    }

    /// Ends the process as a service manager would, so that it saves its state.
    pub fn stop(&mut self) -> io::Result<()> {
        self.process.take().map_or(Ok(()), |mut process| terminate(&mut process).map(drop))
    }

    /// Sends the process a signal, such as `STOP`.
    pub fn signal(&self, name: &str) -> io::Result<()> {
        self.process.iter().try_for_each(|process| signal(process, name))
    }

    /// Starts it again on the same port, and waits until it listens.
    pub fn resume(&mut self) -> io::Result<()> {
        let (process, start) = (self.process.insert(self.command.spawn()?), Instant::now());
        while let Err(error) = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)) {
            if process.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(30) {
                return Err(io::Error::other(format!("{:?} does not listen: {error}", self.command)));
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn start(program: &str, folder: &Path, port: u16, settings: &str) -> io::Result<Self> {
        let file = folder.join(format!("{port}.conf"));
        fs::write(&file, settings)?;
        let absent = || io::Error::other(format!("{program} is not installed"));
        let mut command = Command::new(find_program(program).ok_or_else(absent)?);
        command.arg("-c").arg(file).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
        let mut server = Self { port, command, process: None };
        server.resume().map(|()| server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

/// Sends a signal, such as `STOP`.
pub fn signal(process: &Child, name: &str) -> io::Result<()> {
    Command::new("sh").args(["-c", r#"kill "-$0" "$1""#, name, &process.id().to_string()]).status().map(drop)
}

/// Sends SIGTERM, and waits for the process to end.
pub fn terminate(process: &mut Child) -> io::Result<std::process::ExitStatus> {
    signal(process, "TERM")?;
    process.wait()
}

/// Makes a request of JetStream's API, such as `STREAM.CREATE.NAME`, and fails if it is refused.
pub fn ask_jetstream(port: u16, request: &str, body: &str) -> io::Result<()> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_read_timeout(Some(Duration::from_secs(30)))?;
    write!(
        socket,
        "CONNECT {{}}\r\nSUB answer 1\r\nPUB $JS.API.{request} answer {}\r\n{body}\r\n",
        body.len()
    )?;
    let is_answer =
        |line: &io::Result<String>| line.as_ref().map_or(true, |line| line.contains("io.nats.jetstream"));
    let answer = BufReader::new(socket).lines().find(is_answer).ok_or(io::ErrorKind::UnexpectedEof)??;
    if answer.contains("\"error\"") { Err(io::Error::other(answer)) } else { Ok(()) }
}
