//! Real servers of S3, rsync and RTSP on loopback, for tests and benchmarks.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::servers::{find_program, free_port};

/// A server's process, which ends when this is dropped.
pub struct Daemon {
    /// Its port on 127.0.0.1.
    pub port: u16,
    process: Child,
}

/// The variables with which a user of [`Daemon::s3`] reaches it, or a proxy to it, at this port.
pub fn s3_settings(port: u16, user: &str) -> [(String, String); 4] {
    let (endpoint, secret) = (format!("http://127.0.0.1:{port}"), format!("secret-of-{user}"));
    [
        ("AWS_ENDPOINT_URL", &*endpoint),
        ("AWS_ACCESS_KEY_ID", user),
        ("AWS_SECRET_ACCESS_KEY", &secret),
        ("NO_PROXY", "127.0.0.1"),
    ]
    .map(|(key, value)| (key.into(), value.into()))
}

fn command(program: &str, folder: &Path) -> io::Result<Command> {
    let mut command = Command::new(
        find_program(program).ok_or_else(|| io::Error::other(format!("{program} is not installed")))?,
    );
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

impl Daemon {
    /// Starts SeaweedFS with a bucket `core`. The user `admin` may do anything, and each of the `edges` may
    /// use only the prefix `site/ITS-NAME/`.
    pub fn s3(folder: &Path, edges: &[String]) -> io::Result<Self> {
        let identity = |name: &str, actions: String| {
            let keys = format!(r#"{{"accessKey": "{name}", "secretKey": "secret-of-{name}"}}"#);
            format!(r#"{{"name": "{name}", "credentials": [{keys}], "actions": [{actions}]}}"#)
        };
        let own = |edge| {
            ["Read", "List", "Write"].map(|action| format!(r#""{action}:core/site/{edge}/*""#)).join(", ")
        };
        let admin = identity("admin", r#""Admin", "Read", "List", "Write""#.into());
        let identities: Vec<String> =
            edges.iter().map(|edge| identity(edge, own(edge))).chain([admin]).collect();
        fs::write(folder.join("s3.json"), format!(r#"{{"identities": [{}]}}"#, identities.join(", ")))?;

        let ports = ["s3", "master", "volume", "filer"].map(|part| (part, free_port(), free_port()));
        let mut weed = command("weed", folder)?;
        weed.args("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false".split(' '));
        weed.args(
            "-s3 -s3.config=s3.json -s3.port.iceberg=0 -master.volumeSizeLimitMB=512 -volume.max=64"
                .split(' '),
        );
        weed.args([
            "-volume.minFreeSpace=1MiB",
            "-master.electionTimeout=500ms",
            "-master.heartbeatInterval=100ms",
        ]);
        for (part, port, grpc) in ports {
            weed.args([format!("-{part}.port={port}"), format!("-{part}.port.grpc={grpc}")]);
        }
        let daemon = Self::start(weed, ports[0].1)?;

        let master = format!("-master=127.0.0.1:{}.{}", ports[1].1, ports[1].2);
        let mut shell = command("weed", folder)?.args(["shell", &master]).stdin(Stdio::piped()).spawn()?;
        shell.stdin.take().map_or(Ok(()), |mut input| input.write_all(b"s3.bucket.create -name core\n"))?;
        shell.wait().map(|_| daemon)
    }

    /// Starts MinIO with TLS, for the user `admin`. Its certificate for 127.0.0.1 is signed by `ca.crt` in the folder.
    pub fn minio(folder: &Path) -> io::Result<Self> {
        fs::create_dir(folder.join("certs"))?;
        let new = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let signed =
            "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        for arguments in [
            format!("{new} -subj /CN=ca -keyout ca.key -out ca.crt"),
            format!("{new} -subj /CN=minio -keyout certs/private.key -out certs/public.crt {signed}"),
        ] {
            command("openssl", folder)?.args(arguments.split(' ')).status()?;
        }
        let (port, mut minio) = (free_port(), command("minio", folder)?);
        minio.args(["server", "objects", "--certs-dir", "certs", "--address", &format!("127.0.0.1:{port}")]);
        minio.envs([("MINIO_ROOT_USER", "admin"), ("MINIO_ROOT_PASSWORD", "secret-of-admin")]);
        minio.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        Self::start(minio, port)
    }

    /// Starts MediaMTX for RTSP over TCP alone. The user `viewer` may publish and read any path.
    pub fn rtsp(folder: &Path, password: &str) -> io::Result<Self> {
        let port = free_port();
        let user = format!(
            "{{user: viewer, pass: {password:?}, permissions: [{{action: publish}}, {{action: read}}]}}"
        );
        let own =
            format!("rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nauthInternalUsers: [{user}]");
        let others = ["rtmp", "hls", "webrtc", "srt"].map(|protocol| format!("{protocol}: false\n")).concat();
        fs::write(folder.join("mediamtx.yml"), format!("{own}\n{others}paths: {{all_others: }}\n"))?;
        Self::start(command("mediamtx", folder)?, port)
    }

    /// Starts rsync's daemon with a module `core`, which is this folder.
    pub fn rsync(folder: &Path) -> io::Result<Self> {
        use std::os::unix::fs::MetadataExt;
        let (port, settings) = (free_port(), folder.with_extension("conf"));
        fs::create_dir_all(folder)?;
        // Started by root, it would otherwise write as nobody.
        let user = if fs::metadata(folder)?.uid() == 0 { "uid = 0\ngid = 0\n" } else { "" };
        let module = format!("[core]\npath = {}\nread only = no\n", folder.display());
        fs::write(
            &settings,
            format!("use chroot = no\nreverse lookup = no\nlog file = /dev/null\n{user}{module}"),
        )?;
        let mut rsync = command("rsync", folder)?;
        rsync
            .args(["--daemon", "--no-detach", "--address=127.0.0.1", &format!("--port={port}"), "--config"])
            .arg(settings);
        Self::start(rsync, port)
    }

    fn start(mut command: Command, port: u16) -> io::Result<Self> {
        let (mut daemon, start) = (Self { port, process: command.spawn()? }, Instant::now());
        while let Err(error) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)) {
            if daemon.process.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(90) {
                return Err(io::Error::other(format!("{command:?} does not listen: {error}")));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
