//! Only a true redelivery is dropped.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use ripplestream_testing::line::{Line, Shape};
use ripplestream_testing::program;
use ripplestream_testing::servers::{Server, signal};

use crate::support::{Desk, Hub, START, metric, send, until};

fn door(is_open: bool) -> String {
    format!(r#"{{"time":{START},"open":{is_open}}}"#)
}

#[test]
fn a_door_with_a_stuck_clock_loses_nothing() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let states: Vec<bool> = (0..1001).map(|number| number % 2 == 0).collect();
    desk.configure(&format!("{}[[source]]\nembedded = true", hub.source()));
    let agent = desk.embed();
    until("it connected", || metric(&agent.metrics(), "source_up") == 2.0);
    hub.publish("door", states.iter().copied().map(door));
    agent.submit(states.iter().map(|state| ("handed", door(*state)))).unwrap();
    desk.until_at_core("sensors/door", 1001);
    agent.stop().unwrap();
    assert_eq!(desk.column("core", "sensors/door", "open"), states);
    assert_eq!(desk.column("core", "handed", "open"), states);
}

/// One connection to a broker of MQTT 5 that says what the test tells it to.
struct Session(TcpStream);

const DUP: u8 = 8;
const RETAINED: u8 = 1;

impl Session {
    fn accept(listener: &TcpListener, is_present: bool) -> Self {
        let mut session = Self(listener.accept().unwrap().0);
        session.expect(1);
        session.0.write_all(&[0x20, 3, is_present.into(), 0, 0]).unwrap();
        session.expect(8);
        session.0.write_all(&[0x90, 4, 0, 1, 0, 1]).unwrap();
        session
    }

    /// Delivers a message for the topic `t`, and waits for its acknowledgement.
    fn deliver(&mut self, flags: u8, id: u8, payload: u8) {
        self.0.write_all(&[0x32 | flags, 7, 0, 1, b't', 0, id, 0, b'0' + payload]).unwrap();
        self.expect(4);
    }

    fn expect(&mut self, kind: u8) {
        let mut head = [0; 2];
        self.0.read_exact(&mut head).unwrap();
        self.0.read_exact(&mut vec![0; head[1].into()]).unwrap();
        assert_eq!(head[0] >> 4, kind);
    }
}

#[test]
fn a_redelivery_is_known_by_its_flag_and_identifier_even_after_a_kill() {
    let (desk, listener) = (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    desk.configure(&format!(
        "[[source]]\nurl = \"mqtt://{}\"\ntopic = \"t\"",
        listener.local_addr().unwrap()
    ));
    let killed = desk.spawn("agent agent.toml");
    let mut session = Session::accept(&listener, false);
    // The last identifier is used twice for equal messages, as some brokers do.
    for (id, payload) in [(1, 1), (2, 1), (3, 2), (4, 3), (4, 3)] {
        session.deliver(0, id, payload);
    }
    drop(killed);

    let agent = desk.spawn("agent agent.toml");
    let mut session = Session::accept(&listener, true);
    session.deliver(DUP, 2, 1);
    // None of these can be shown to have come before.
    for (flags, id, payload) in [(DUP, 3, 4), (DUP, 4, 3), (DUP, 5, 1), (0, 6, 5)] {
        session.deliver(flags, id, payload);
    }
    session.deliver(RETAINED, 7, 5);
    drop(session);
    // A new session counts from the start.
    Session::accept(&listener, false).deliver(DUP, 6, 5);
    drop(listener);
    agent.terminate();
    assert_eq!(desk.column("core", "t", "value"), [1, 1, 2, 3, 3, 4, 3, 1, 5, 5]);
    assert_eq!(desk.count("core", "rejected-messages"), 0);
}

#[cfg(feature = "kafka")]
#[test]
fn a_kafka_topic_that_is_made_again_is_read_whatever_its_times() {
    use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

    let desk = Desk::new();
    let fill = |values: std::ops::Range<u64>, time_of_first: u64| {
        let hub = Hub::kafka(&desk).unwrap();
        let producer: BaseProducer = rdkafka::ClientConfig::new()
            .set("bootstrap.servers", format!("127.0.0.1:{}", hub.port()))
            .create()
            .unwrap();
        for value in values.clone() {
            let (payload, time) =
                (value.to_string(), if value == values.start { time_of_first } else { START });
            let record = BaseRecord::<(), _>::to("sensors.a").partition(0).payload(&payload);
            producer.send(record.timestamp(1000 * time as i64)).unwrap();
        }
        producer.flush(std::time::Duration::from_secs(30)).unwrap();
        hub
    };
    let proxy = ripplestream_testing::proxy::Proxy::to(0).unwrap();
    desk.configure(&format!("[[source]]\nurl = \"kafka://127.0.0.1:{}\"\ntopic = \"sensors.a\"", proxy.port));
    // The second is longer than the first, and the third is shorter.
    for (values, time) in [(0..100, 2 * START), (100..250, START), (250..260, START)] {
        let hub = fill(values.clone(), time);
        proxy.redirect(hub.port());
        desk.run_agent_until("sensors.a", values.end);
    }
    desk.assert_readings("sensors.a", 260);
    assert_eq!(desk.count("core", "message-gaps"), 2);
}

#[test]
fn a_clean_restart_of_mosquitto_repeats_no_row() {
    let desk = Desk::new();
    let Some(_) = program("mosquitto").filter(|_| cfg!(feature = "mqtt")) else { return };
    let mut server = Server::mosquitto(&desk.path(""), "").unwrap();
    let url = format!("mqtt://127.0.0.1:{}", server.port);
    desk.configure(&format!("[[source]]\nurl = {url:?}\ntopic = \"t\""));
    desk.run_agent_until("t", 0);
    let agent = desk.agent(1);
    // The broker sends, and ends before it has read the acknowledgements.
    signal(&agent.0, "STOP").unwrap();
    send(&url.parse().unwrap(), "t", (0..5020).map(|value| value.to_string()));
    server.signal("STOP").and_then(|()| signal(&agent.0, "CONT")).unwrap();
    desk.until_at_core("t", 1);
    ["TERM", "CONT"].iter().try_for_each(|name| server.signal(name)).unwrap();
    server.stop().and_then(|()| server.resume()).unwrap();
    desk.until_at_core("t", 5020);
    agent.terminate();
    desk.assert_readings("t", 5020);
}

#[test]
fn a_jetstream_backlog_drains_over_a_slow_link() {
    let desk = Desk::new();
    let Some(hub) = Hub::nats(&desk) else { return };
    // It takes four times as long as the server waits for an acknowledgement.
    hub.publish("a", (0..1500).map(|value| format!("{value:<1000}")));
    let shape = Shape { outward: 1.0, inward: 1.0, round_trip: Duration::from_millis(50) };
    let line = Line::to(hub.port(), shape).unwrap();
    desk.configure(&hub.source().replace(&hub.port().to_string(), &line.port.to_string()));
    desk.run_agent_until("sensors.a", 1500);
    desk.assert_readings("sensors.a", 1500);
}
