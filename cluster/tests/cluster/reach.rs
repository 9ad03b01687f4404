//! WebSocket, TLS, credentials, and a worker that nobody can connect to.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use ripplestream_cluster::{Pipeline, Server, Task, Workflow, devices};
use ripplestream_testing::line::{Line, Shape};
use ripplestream_testing::program;
use ripplestream_testing::servers::{self, free_port};

use crate::support::*;

fn works(workers_url: &str, initiators_url: &str) {
    let _worker = Thread::start(workers_url.parse().unwrap(), worker("a", [shout()]));
    let server: Server = initiators_url.parse().unwrap();
    let pipeline = Pipeline::start(&server, Workflow::new([Task::remote("shout")])).unwrap();
    let large = "x".repeat(400_000);
    assert_eq!(shouted(&pipeline, &[(pipeline.submit(&*large).unwrap(), large)]), ["a"]);
    let described = || devices(&server, Duration::from_millis(300)).unwrap().pop();
    until("its description has no secret", || {
        described().is_some_and(|device| !device.description().to_string().contains("s3cr"))
    });
}

#[test]
fn a_bad_url_is_refused_and_never_quoted() {
    for (url, cause) in [
        ("me:s3cret@localhost", "starts with nats://"),
        ("mqtt://me:s3cret@localhost", "starts with nats://"),
        ("nats://me:s3cret", "one host"),
        ("nats://me:s3cret@", "one host"),
        ("nats://me:12/s3cret@localhost", "%2F"),
        ("nats://localhost/s3cret", "one host"),
        ("nats://localhost?password=s3cret", "may have the keys"),
        ("nats://localhost?creds_file=s3cret", "not the path of a file"),
        ("nats://localhost?ca_file=Cargo.toml", "natss://"),
        ("nats://localhost?lease=1", "from 250ms"),
    ] {
        let message = url.parse::<Server>().unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("s3cret"), "{url}: {message}");
    }
    let server: Server = " NATS://me:s3cret@[::1]:4222?lease=3s ".parse().unwrap();
    assert_eq!(server.to_string(), "nats://[::1]:4222");
    assert!(!format!("{server:?}").contains("s3cret"));
}

#[test]
fn workers_connect_over_websocket_with_an_nkey() {
    let (folder, port, pair) = (tempfile::tempdir().unwrap(), free_port(), nkeys::KeyPair::new_user());
    let seed = folder.path().join("user.nk");
    fs::write(&seed, pair.seed().unwrap() + "\n").unwrap();
    let users = format!("authorization {{ users: [{{ nkey: {} }}] }}", pair.public_key());
    let settings = format!("{users}\nwebsocket {{ listen: \"127.0.0.1:{port}\", no_tls: true }}");
    let Some(rig) = Rig::with(folder, &settings) else { return };
    let key = format!("creds_file={}", seed.display());
    works(&format!("ws://127.0.0.1:{port}?lease=1s&{key}"), &format!("{}&{key}", rig.url()));
    assert!(devices(&rig.server(), Duration::ZERO).unwrap_err().to_string().contains("authorization"));
}

#[test]
fn tls_and_passwords_are_checked() {
    let (Some(openssl), folder, port) = (program("openssl"), tempfile::tempdir().unwrap(), free_port())
    else {
        return;
    };
    for name in ["ca", "own"] {
        let signed =
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        let new = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let signed = if name == "ca" { "" } else { signed };
        let arguments = format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {signed}");
        let mut command = Command::new(&openssl);
        assert!(
            command
                .args(arguments.split_whitespace())
                .current_dir(&folder)
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    let tls = "tls { cert_file: own.pem, key_file: own.key, ca_file: ca.pem, verify: true, timeout: 20 }";
    let login = "authorization { user: me, password: \"s3cr@t\", timeout: 20 }";
    let settings = format!("{tls}\n{login}\nwebsocket {{ listen: \"127.0.0.1:{port}\"\n{tls} }}");
    let Some(rig) = Rig::with(folder, &settings) else { return };
    let url = |scheme: &str, port: u16, password: &str, ca: &str| {
        let [ca, certificate, key] =
            [ca, "own.pem", "own.key"].map(|name| rig.path(name).display().to_string());
        format!(
            "{scheme}://me:{password}@127.0.0.1:{port}?ca_file={ca}&cert_file={certificate}&key_file={key}"
        )
    };
    works(&url("wss", port, "s3cr%40t", "ca.pem"), &url("natss", rig.nats.port, "s3cr@t", "ca.pem"));
    for (password, ca, cause) in
        [("s3crwrong", "ca.pem", "authorization"), ("s3cr%40t", "own.pem", "certificate")]
    {
        let server = url("natss", rig.nats.port, password, ca).parse().unwrap();
        let message = worker("a", [shout()]).run(&server, || false).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("s3cr"), "{message}");
    }
}

/// A namespace joined to this one by a veth pair. Both go when it is dropped.
struct Namespace(String);

impl Namespace {
    fn ip(&self, arguments: &str) -> bool {
        let arguments = arguments.replace("NAME", &self.0);
        let status = Command::new("ip").args(arguments.split(' ')).stderr(Stdio::null()).status();
        status.is_ok_and(|status| status.success())
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        self.ip("link delete NAME");
        self.ip("netns delete NAME");
    }
}

#[test]
fn a_worker_in_a_namespace_that_accepts_no_connections_is_used() {
    let namespace = Namespace(format!("rs{}", std::process::id()));
    if !namespace.ip("netns add NAME") {
        return ripplestream_testing::skip("it takes iproute2, and the right to make a network namespace");
    }
    // These addresses are set aside for tests of networks.
    let (net, port) = (format!("198.18.{}", std::process::id() % 256), free_port());
    for step in [
        "link add NAME type veth peer name inside netns NAME",
        &format!("address add {net}.1/30 dev NAME"),
        "link set NAME up",
        &format!("-n NAME address add {net}.2/30 dev inside"),
        "-n NAME link set inside up",
        // Nothing leaves but TCP to the server's port, so no incoming connection can be answered.
        &format!("-n NAME rule add priority 1 ipproto tcp dport {port} lookup main"),
        "-n NAME rule add priority 2 iif lo blackhole",
    ] {
        assert!(namespace.ip(step), "{step}");
    }
    let settings = format!("websocket {{ listen: \"{net}.1:{port}\", no_tls: true }}");
    let Some(rig) = Rig::with(tempfile::tempdir().unwrap(), &settings) else { return };
    until("the server listens", || TcpStream::connect(format!("{net}.1:{port}")).is_ok());
    let mut command = Command::new("ip");
    command.args(["netns", "exec", &namespace.0]).arg(env::current_exe().unwrap());
    let _worker = rig.spawn_by(command, &format!("ws://{net}.1:{port}?lease=1s"), "hidden");
    let pipeline = rig.start([Task::remote("shout")], 1);
    assert_eq!(shouted(&pipeline, &submit(&pipeline, 3)), ["hidden"; 3]);
    // A closed port would refuse at once.
    let knock =
        TcpStream::connect_timeout(&format!("{net}.2:4222").parse().unwrap(), Duration::from_millis(300));
    assert_eq!(knock.unwrap_err().kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn a_worker_behind_a_leaf_node_is_used() {
    let (port, domain) = (free_port(), "default_js_domain: { \"$G\": \"\" }");
    let settings = format!("{domain}\nleafnodes {{ listen: \"127.0.0.1:{port}\" }}");
    let Some(rig) = Rig::with(tempfile::tempdir().unwrap(), &settings) else { return };
    let leaf = |settings: &str| servers::Server::nats_without_jetstream(rig.folder.path(), settings).unwrap();
    let url = |leaf: &servers::Server| format!("nats://127.0.0.1:{}?lease=1s", leaf.port);
    let alone = leaf("");
    let refusal = worker("a", [shout()]).run(&url(&alone).parse().unwrap(), || false).unwrap_err();
    assert!(refusal.to_string().contains("has no JetStream"), "{refusal}");

    let leaf = leaf(&format!("{domain}\nleafnodes {{ remotes: [{{ url: \"nats://127.0.0.1:{port}\" }}] }}"));
    let (server, _hubs) =
        (url(&leaf).parse().unwrap(), rig.join(worker("at the hub", [Task::new("other", |_| Ok(None))])));
    until("the leaf has joined", || !devices(&server, Duration::from_millis(100)).unwrap().is_empty());
    works(&url(&leaf), &rig.url());
}

#[test]
fn items_that_take_longer_than_a_lease_to_arrive_are_not_set_aside() {
    let Some(rig) = Rig::new() else { return };
    let shape = Shape { outward: 2.0, inward: 2.0, round_trip: Duration::from_millis(100) };
    let line = Line::to(rig.nats.port, shape).unwrap();
    let far: Server = format!("nats://127.0.0.1:{}?lease=1s", line.port).parse().unwrap();
    let length = Task::new("length", |item| Ok(Some(item.len().to_string().into())));
    let _workers = ["a", "b"].map(|name| Thread::start(far.clone(), worker(name, [length.clone()])));
    let pipeline = rig.start([Task::remote("length")], 2);
    (0..3).for_each(|_| _ = pipeline.submit(vec![0; 300_000]).unwrap());
    (0..3).for_each(|_| assert_eq!(next(&pipeline).output, Ok(Some("300000".into()))));
}
