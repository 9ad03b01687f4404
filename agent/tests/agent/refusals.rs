//! A relay's place moves only past what the broker has confirmed or refused, and it makes no loop.

use ripplestream_testing::program;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::servers::{Server, free_port};

use crate::support::{Desk, Hub, metric, readings, take, until};

fn relay(hub: &Hub, flags: &str) -> String {
    format!("relay core {} --once --name r {flags}", hub.url)
}

#[test]
fn jetstream_without_a_quorum_takes_nothing() {
    let desk = Desk::new();
    let Some(healthy) = Hub::nats(&desk) else { return };
    let [own, absent] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let cluster = format!("cluster {{ name: c, listen: {own}, routes: [nats://{own}, nats://{absent}] }}");
    let lonely = Hub::of("nats", Server::nats(&desk.path(""), &cluster).unwrap());
    desk.submit(readings(0..100).map(|payload| ("sensors.a", payload)));
    desk.refuses(&relay(&lonely, "--skip-refused"), 1, &["JetStream"]);
    assert_eq!(desk.run(&relay(&healthy, ""))["published"], 100);
}

#[test]
fn a_subject_that_the_user_may_not_publish_to_is_a_refusal() {
    let Some(_) = program("nats-server").filter(|_| cfg!(feature = "nats")) else { return };
    // Under the first, the relay may not publish to its own inbox either.
    let [allowed, denied] = [r#"["sensors.a", "$JS.API.>"]"#, r#"{ deny: "sensors.b" }"#];
    for (has_stream, rule) in [(false, allowed), (false, denied), (true, allowed)] {
        let desk = Desk::new();
        let user = format!("{{ user: u, password: p, permissions: {{ publish: {rule} }} }}");
        let settings = format!("authorization {{ users: [{user}] }}\nno_auth_user: u");
        let start = if has_stream { Server::nats } else { Server::nats_without_jetstream };
        let hub = Hub::of("nats", start(&desk.path(""), &settings).unwrap());
        if has_stream {
            hub.ask_jetstream("STREAM.CREATE.S", r#"{"name": "S", "subjects": ["sensors.>"]}"#);
        }
        desk.submit([("sensors.b", "1")]);
        desk.submit([("sensors.a", "2"), ("sensors.a", "3")]);
        for _ in 0..2 {
            desk.refuses(&relay(&hub, ""), 1, &["sensors.b", "Permissions Violation"]);
        }
        assert_eq!(desk.run(&relay(&hub, "--skip-refused"))["published"], 2);
    }
}

#[test]
fn a_user_who_may_not_use_jetstream_is_told_the_permissions_that_suffice() {
    let Some(_) = program("nats-server").filter(|_| cfg!(feature = "nats")) else { return };
    let start = |desk: &Desk, publish: &str, subscribe: &str| {
        let permissions = format!(r#"publish: ["sensors.>"{publish}], subscribe: ["sensors.>"{subscribe}]"#);
        let users = format!(
            "{{ user: a, password: a }}, {{ user: u, password: p, permissions: {{ {permissions} }} }}"
        );
        let server =
            Server::nats(&desk.path(""), &format!("authorization {{ users: [{users}] }}\nno_auth_user: a"));
        let mut hub = Hub::of("nats", server.unwrap());
        hub.ask_jetstream("STREAM.CREATE.S", r#"{"name": "S", "subjects": ["sensors.>"]}"#);
        hub.url = hub.url.replace("://", "://u:p@");
        hub
    };
    let desk = Desk::new();
    let hub = start(&desk, "", "");
    desk.submit([("sensors.b", "1")]);
    desk.refuses(&relay(&hub, ""), 1, &["Permissions Violation", "$JS.API.>"]);
    desk.configure(&hub.source());
    let _agent = desk.spawn("agent agent.toml");
    desk.until_logged("must be allowed to publish to $JS.API.> and $JS.ACK.>, and to subscribe to _INBOX.>");

    let desk = Desk::new();
    let hub = start(&desk, r#", "$JS.API.>", "$JS.ACK.>""#, r#", "_INBOX.>""#);
    hub.publish("a", readings(0..10));
    desk.configure(&hub.source());
    desk.run_agent_until("sensors.a", 10);
    assert!(!desk.log().contains("Violation"));
}

#[test]
fn a_full_stream_skips_nothing_but_a_message_that_is_too_large_is_skipped() {
    let desk = Desk::new();
    let Some(hub) = Hub::nats(&desk) else { return };
    let limit = |most: u32| {
        let limits = format!(r#""discard": "new", "max_msgs": {most}, "max_msg_size": 500"#);
        let stream = format!(r#"{{"name": "SENSORS", "subjects": ["sensors.>"], {limits}}}"#);
        hub.ask_jetstream("STREAM.UPDATE.SENSORS", &stream);
    };
    let large = format!(r#"{{"note":"{}"}}"#, "x".repeat(600));
    desk.submit(["1", "2", &large, "3"].map(|payload| ("sensors.a", payload)));
    limit(1);
    desk.refuses(&relay(&hub, "--skip-refused"), 1, &["maximum messages"]);
    limit(10);
    desk.run(&relay(&hub, "--skip-refused"));
    let messages = take(&mut *hub.broker().subscribe(hub.filter(), "application").unwrap(), 3);
    assert_eq!(messages.into_iter().map(|message| message.payload).collect::<Vec<_>>(), [b"1", b"2", b"3"]);
}

#[test]
fn a_kafka_that_is_down_skips_nothing() {
    let desk = Desk::new();
    let Some(mut hub) = Hub::kafka(&desk) else { return };
    desk.submit([("sensors.a", "1")]);
    hub.set_up(false);
    desk.refuses(&relay(&hub, "--skip-refused"), 1, &["sensors.a"]);
    hub.set_up(true);
    assert_eq!(desk.run(&relay(&hub, "--skip-refused"))["published"], 1);
}

#[test]
fn a_relay_to_the_agents_own_broker_is_refused_under_any_address() {
    for start in [Hub::mqtt, Hub::nats, Hub::kafka] {
        let desk = Desk::new();
        let Some(hub) = start(&desk) else { continue };
        desk.configure(&hub.source());
        let agent = desk.embed();
        until("it connected", || metric(&agent.metrics(), "source_up") == 1.0);
        hub.publish("a", ["1"]);
        desk.until_at_core(&hub.topic("a"), 1);
        desk.refuses(&format!("relay core {}", hub.url.replace("127.0.0.1", "localhost")), 2, &["loop"]);

        // The relay cannot see through this, so it is left to the agent.
        let proxy = Proxy::to(hub.port()).unwrap();
        desk.run(&relay(&hub, "").replace(&format!(":{}", hub.port()), &format!(":{}", proxy.port)));
        until("it came back", || metric(&agent.metrics(), "duplicate_messages_total") == 1.0);
        agent.stop().unwrap();
        assert_eq!(desk.count("core", &hub.topic("a")), 1);
    }
}
