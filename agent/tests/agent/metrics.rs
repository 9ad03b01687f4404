//! The metrics, and their port.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use ripplestream_testing::servers::free_port;
use serde_json::{Map, Value};

use crate::support::{Desk, metric, scrape};

#[test]
fn a_slow_client_holds_up_neither_another_nor_the_stop() {
    let (desk, port) = (Desk::new(), free_port());
    desk.configure(&format!("metrics = {port}\n[[source]]\nembedded = true"));
    let agent = desk.embed();
    agent.submit([("t", "1")]).unwrap();
    let mut slow = TcpStream::connect(("127.0.0.1", port)).unwrap();
    slow.write_all(b"GET /metr").unwrap();

    let text = scrape(port);
    assert_eq!(metric(&text, "messages_total"), 1.0);
    for line in [
        "# TYPE ripplestream_messages_total counter",
        "# TYPE ripplestream_full gauge",
        "ripplestream_full 0",
    ] {
        assert!(text.lines().any(|it| it == line), "{text}");
    }
    slow.set_nonblocking(true).unwrap();
    assert_eq!(slow.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock, "it is still waited for");
    agent.stop().unwrap();
    TcpListener::bind(("127.0.0.1", port)).unwrap();
}

#[test]
fn a_label_has_a_limited_number_of_values() {
    let desk = Desk::new();
    desk.configure("interval = \"1h\"\n[[source]]\nembedded = true\nerror = { \"*\" = 1 }");
    let agent = desk.embed();
    for topic in ["a", "b", "c"] {
        let message = |value: f64| {
            let fields: Map<_, _> = (0..700).map(|field| (format!("{topic}{field}"), value.into())).collect();
            (topic, Value::Object(fields).to_string())
        };
        agent.submit([0.37, 5.81, 3.29, 9.53].map(message)).unwrap();
    }
    agent.commit().unwrap();
    assert_eq!(agent.metrics().matches("ripplestream_worst_error{").count(), 2000);
}
