//! No password or token in a URL is shown.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use ripplestream::{IngestOptions, Store, without_secrets};

use crate::support::Desk;

#[test]
fn logins_and_queries_are_hidden_whatever_their_characters() {
    let hidden = [
        ("rtsp://me:pw@host/x: no such file", "rtsp://***@host/x: no such file"),
        ("nats://token@host:4222", "nats://***@host:4222"),
        ("http://me:p@s/s:w?o#rd@host/x", "http://***@host/x"),
        ("http://me:12/34@host/x", "http://***@host/x"),
        ("'http://me:two wörds@host' found", "'http://***@host' found"),
        ("/home/me/rtsp:/me:pw@host/x", "/home/me/rtsp:/***@host/x"),
        ("s3://key:se/cret@bucket/x", "s3://***@bucket/x"),
        ("a://x ws://a:b@c and ws://d:e@f.", "a://x ws://***@c and ws://***@f."),
        ("\"https://host/a.zip?sig=x@y&id=7\": failed", "\"https://host/a.zip?sig=***&id=***\": failed"),
        ("https://me:pw@host/?dG9rZW4=", "https://***@host/?***"),
        ("nats://host?ca_file=ca.pem&token=x", "nats://host?ca_file=ca.pem&token=***"),
        ("rtsp://host/user=me_Password=pw_channel=1 ended", "rtsp://host/user=me_Password=*** ended"),
    ];
    for (text, shown) in hidden {
        assert_eq!(without_secrets(text), shown);
        assert_eq!(without_secrets(shown), shown);
    }
    let harmless = [
        "mqtt://host:1883: me@site may not subscribe",
        "mqtt://[::1]:1883 refused me@site",
        "s3://bucket/run@2026 and file:///a@b",
        "a@b.csv: is it 1/2? C:/me@site",
        "http:// http:/",
    ];
    harmless.into_iter().for_each(|text| assert_eq!(without_secrets(text), text));
}

#[test]
fn no_command_shows_one() {
    let desk = Desk::new();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("http://me:hunter2@{closed}/a.zip?token=hunter2");
    let commands = [
        "ingest store URL",
        "tune URL",
        "profile URL -o profile.toml",
        "download nab --data data --url URL",
        "worker URL",
        "agent URL",
        "follow URL --stream s --once",
        "URL",
    ];
    for command in commands {
        let arguments = format!("{} --json", command.replace("URL", &url));
        let output = desk.command(env!("CARGO_BIN_EXE_ripplestream"), &arguments).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let is_mentioned = said.contains("***@") || said.contains("a URL with a login");
        assert!(!output.status.success() && is_mentioned && !said.contains("hunter2"), "{command}: {said}");
    }

    let mut store = Store::open_as(desk.path("store"), "edge").unwrap();
    let error = ripplestream::ingest(&mut store, &[url], &IngestOptions::default(), &()).unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}

#[test]
fn no_line_of_a_log_shows_one() {
    let desk = Desk::new();
    desk.save("http:/me:hunter2@host/in/empty.csv", "");
    desk.save("agent.toml", "store = 'store'\n[[source]]\nfolder = 'http:/me:hunter2@host/in'\n");
    for arguments in ["agent agent.toml", "agent agent.toml --json"] {
        let mut command = desk.command(env!("CARGO_BIN_EXE_ripplestream"), arguments);
        let mut agent = command.stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(agent.stderr.take().unwrap()).lines().nth(1).unwrap().unwrap();
        agent.kill().unwrap();
        agent.wait().unwrap();
        assert!(line.contains("/***@host/in") && !line.contains("hunter2"), "{line}");
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).is_ok(), arguments.ends_with("--json"));
    }
}
