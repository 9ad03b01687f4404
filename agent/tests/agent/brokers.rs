//! From each kind of broker to the core.

use std::fs;

use ripplestream_brokers::{Broker, Protocol};
use ripplestream_testing::program;
use ripplestream_testing::servers::{Server, free_port};
use serde_json::{Value, json};

use crate::support::{Desk, Hub, START, metric, readings, scrape, send, until};

/// Data gets through a stopped agent, a stopped broker and a bad message, once and in order.
fn nothing_is_lost(start: fn(&Desk) -> Option<Hub>) {
    let desk = Desk::new();
    let Some(mut hub) = start(&desk) else { return };
    desk.configure(&hub.source());
    let (agent, a) = (desk.agent(1), hub.topic("a"));
    hub.publish("a", readings(0..100).chain(["{broken".into()]).chain(readings(100..200)));
    hub.publish("b", ["21.5", "21.5"]);
    desk.until_at_core(&a, 200);
    agent.terminate();

    hub.publish("a", readings(200..6000));
    let agent = desk.agent(1);
    desk.until_at_core(&a, 6000);
    hub.set_up(false);
    desk.until_logged("cannot read the source");
    hub.set_up(true);
    hub.publish("a", readings(6000..6100));
    desk.until_at_core(&a, 6100);
    agent.terminate();

    desk.assert_readings(&a, 6100);
    assert_eq!(desk.column("core", &hub.topic("b"), "value"), [21.5, 21.5]);
    assert_eq!(desk.column("core", "rejected-messages", "payload"), ["{broken"]);
    assert_eq!(desk.count("core", "message-gaps"), 0);
    desk.run("verify core");
}

#[test]
fn nothing_from_mqtt_is_lost() {
    nothing_is_lost(Hub::mqtt);
}

#[test]
fn nothing_from_kafka_is_lost() {
    nothing_is_lost(Hub::kafka);
}

#[test]
fn nothing_from_nats_is_lost() {
    nothing_is_lost(Hub::nats);
}

#[test]
fn sigterm_commits_and_pushes_what_waits_and_metrics_count_it() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&format!("interval = \"1h\"\nmetrics = {port}\n{}", hub.source()));
    let agent = desk.agent(1);
    hub.publish("a", readings(0..50));
    until("they were counted", || metric(&scrape(port), "messages_total") == 50.0);
    let text = scrape(port);
    assert!(text.starts_with("HTTP/1.1 200 OK"), "{text}");
    assert_eq!(metric(&text, "duplicate_messages_total"), 0.0);
    assert_eq!(metric(&text, "bytes_in_total"), readings(0..50).map(|it| it.len()).sum::<usize>() as f64);
    assert_eq!(desk.count("edge", "sensors/a"), 0);
    agent.terminate();
    desk.assert_readings("sensors/a", 50);
}

#[test]
fn a_message_that_is_too_large_is_kept_aside_and_the_rest_go_on() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&hub.source());
    let _agent = desk.agent(1);
    hub.publish("a", readings(0..1).chain(["7".repeat(9 << 20)]).chain(readings(1..2)));
    desk.until_at_core("sensors/a", 2);
    desk.assert_readings("sensors/a", 2);
    let rejected = desk.rows("core", "rejected-messages");
    assert!(rejected[0]["reason"].as_str().unwrap().contains("more than 1048576 bytes"));
}

#[test]
fn where_subscriptions_overlap_the_narrower_decides() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&format!(
        "{}error = 5\n[[source]]\nurl = {:?}\ntopic = \"sensors/b\"",
        hub.source(),
        hub.url
    ));
    let agent = desk.agent(2);
    let values = [1.25, 2.5, 1.75, 1.25];
    for leaf in ["a", "b"] {
        hub.publish(leaf, values.map(|value| value.to_string()));
        desk.until_at_core(&hub.topic(leaf), 4);
    }
    agent.terminate();
    assert_eq!(desk.column("core", "sensors/b", "value"), values);
    assert_ne!(desk.column("core", "sensors/a", "value"), values);
}

/// The NATS server's MQTT listener speaks only 3.1.1.
#[test]
fn an_older_mqtt_broker_is_read() {
    let (desk, port) = (Desk::new(), free_port());
    let Some(_) = program("nats-server") else { return };
    let _server = Server::nats(&desk.path(""), &format!("mqtt {{ listen: 127.0.0.1:{port} }}")).unwrap();
    let url = format!("mqtt://127.0.0.1:{port}");
    desk.configure(&format!("[[source]]\nurl = {url:?}\ntopic = \"a\""));
    let _agent = desk.agent(1);
    send(&url.parse().unwrap(), "a", readings(0..100));
    desk.until_at_core("a", 100);
    desk.assert_readings("a", 100);
}

#[test]
fn a_replayed_stream_is_recognised_and_a_new_one_of_the_same_name_is_not() {
    let desk = Desk::new();
    let Some(hub) = Hub::nats(&desk) else { return };
    desk.configure(&format!("{}client_id = \"reader\"", hub.source()));
    let run_until = |rows| {
        let agent = desk.agent(1);
        desk.until_at_core("sensors.a", rows);
        agent.terminate();
    };
    hub.publish("a", (0..10).map(|value| value.to_string()));
    run_until(10);
    hub.ask_jetstream("CONSUMER.DELETE.SENSORS.reader", "");
    hub.publish("a", ["10"]);
    run_until(11);
    hub.ask_jetstream("STREAM.DELETE.SENSORS", "");
    hub.ask_jetstream(
        "STREAM.CREATE.SENSORS",
        r#"{"name": "SENSORS", "subjects": ["sensors.>"], "retention": "workqueue"}"#,
    );
    hub.publish("a", (11..40).map(|value| value.to_string()));
    run_until(40);
    desk.assert_readings("sensors.a", 40);
}

/// Makes `ca.pem`, and `server` and `client` certificates and keys.
fn certificates(desk: &Desk) -> Option<()> {
    program("openssl")?;
    for name in ["ca", "server", "client"] {
        let signed =
            "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
        let new = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let arguments = format!(
            "{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {}",
            if name == "ca" { "" } else { signed }
        );
        assert!(desk.command("openssl", &arguments).output().unwrap().status.success());
    }
    Some(())
}

/// The broker wants a password and a certificate.
fn is_read_over_tls(desk: &Desk, hub: &Hub) {
    let identity = "cert_file = \"client.pem\"\nkey_file = \"client.key\"";
    let with_login = |password: &str| hub.url.replace("://", &format!("://gate:{password}@"));
    let faults =
        [(with_login("wr0ng"), "ca.pem", "authoriz"), (with_login("s3cr%40t"), "client.pem", "certificate")];
    for (url, ca, cause) in faults {
        desk.configure(&format!(
            "[[source]]\nurl = {url:?}\ntopic = {:?}\nca_file = {ca:?}\n{identity}",
            hub.filter()
        ));
        let _agent = desk.spawn("agent agent.toml --json");
        until(cause, || desk.log().to_lowercase().contains(cause));
    }
    fs::write(desk.path("password"), "s3cr@t\n").unwrap();
    desk.configure(&format!(
        "{}username = \"gate\"\npassword_file = \"password\"\nca_file = \"ca.pem\"\n{identity}",
        hub.source()
    ));
    let mut broker: Broker = with_login("s3cr%40t").parse().unwrap();
    let tls = broker.tls.as_mut().unwrap();
    (tls.ca, tls.identity) =
        (Some(desk.path("ca.pem")), Some((desk.path("client.pem"), desk.path("client.key"))));
    let first: Value = serde_json::from_str(desk.log().lines().next().unwrap()).unwrap();
    assert_eq!((&first["level"], &first["message"]), (&json!("INFO"), &json!("started")));

    let agent = desk.agent(1);
    send(&broker, &hub.topic("a"), readings(0..10));
    desk.until_at_core(&hub.topic("a"), 10);
    agent.terminate();
    let said = desk.log() + &desk.run("agent agent.toml --check").to_string();
    assert!(!said.contains("s3cr") && !said.contains("wr0ng"), "{said}");
    assert_eq!(
        desk.rows("core", &hub.topic("a"))[0],
        json!({"time": jiff::Timestamp::from_second(START as i64).unwrap().to_string(), "value": 0})
    );
}

#[test]
fn mqtt_takes_tls_and_credentials_and_logs_none() {
    let desk = Desk::new();
    let Some(()) = program("mosquitto").and_then(|_| certificates(&desk)) else { return };
    assert!(desk.command("mosquitto_passwd", "-c -b users gate s3cr@t").status().unwrap().success());
    let tls = "cafile ca.pem\ncertfile server.pem\nkeyfile server.key\nrequire_certificate true";
    let server =
        Server::mosquitto(&desk.path(""), &format!("{tls}\nallow_anonymous false\npassword_file users"));
    is_read_over_tls(&desk, &Hub::of("mqtts", server.unwrap()));
}

#[test]
fn a_certificate_of_an_old_kind_gets_the_command_that_makes_a_good_one() {
    let Some(_) = program("mosquitto").and(program("openssl")) else { return };
    let new = "req -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    let by_mosquittos_manual = [
        format!("{new} -subj /CN=localhost -keyout localhost.key -out localhost.csr"),
        "x509 -req -in localhost.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out localhost.crt".into(),
    ];
    let self_signed = [format!("{new} -x509 -subj /CN=localhost -keyout localhost.key -out localhost.crt")];
    let without_names =
        [format!("{} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE", self_signed[0])];
    for commands in [&by_mosquittos_manual[..], &self_signed, &without_names] {
        let desk = Desk::new();
        let openssl =
            |arguments: &str| assert!(desk.command("openssl", arguments).output().unwrap().status.success());
        openssl(&format!("{new} -x509 -subj /CN=ca -keyout ca.key -out ca.crt"));
        commands.iter().for_each(|command| openssl(command));
        let mut server =
            Server::mosquitto(&desk.path(""), "certfile localhost.crt\nkeyfile localhost.key").unwrap();
        let url = format!("mqtts://localhost:{}", server.port);
        desk.configure(&format!("[[source]]\nurl = {url:?}\ntopic = \"a\"\nca_file = \"ca.crt\""));
        let _agent = desk.spawn("agent agent.toml");
        desk.until_logged("in place of DNS:");

        let log = desk.log();
        openssl(
            &log.split_once("`openssl ").unwrap().1.split_once('`').unwrap().0.replace("NAME", "localhost"),
        );
        server.stop().and_then(|()| server.resume()).unwrap();
        desk.until_logged("connected");
    }
}

#[test]
fn nats_takes_tls_and_credentials_and_logs_none() {
    let desk = Desk::new();
    // The stream is made while the server is still open to all.
    let Some((mut hub, ())) = Hub::nats(&desk).zip(certificates(&desk)) else { return };
    hub.set_up(false);
    let file = desk.path(&format!("{}.conf", hub.url.rsplit(':').next().unwrap()));
    let tls = r#"tls { cert_file: "server.pem", key_file: "server.key", ca_file: "ca.pem", verify: true }"#;
    let login = r#"authorization { user: gate, password: "s3cr@t" }"#;
    fs::write(&file, format!("{}{tls}\n{login}", fs::read_to_string(&file).unwrap())).unwrap();
    hub.set_up(true);
    hub.url = hub.url.replace("nats", "natss");
    is_read_over_tls(&desk, &hub);
}

#[test]
fn topics_match_and_are_renamed_as_each_protocol_has_it() {
    use Protocol::{Kafka, Mqtt, Nats};

    let matching = [
        (Mqtt, "a/#", "a"),
        (Mqtt, "+/b", "/b"),
        (Mqtt, "$share/g/a/+", "a/b"),
        (Nats, "a.*.>", "a.b.c.d"),
        (Kafka, "a*b*c", "abbc"),
    ];
    let others =
        [(Mqtt, "#", "$SYS/load"), (Mqtt, "a/+", "a/b/c"), (Nats, "a.>", "a"), (Kafka, "ab*ba", "aba")];
    assert_eq!(matching.map(|(protocol, filter, topic)| protocol.matches(filter, topic)), [true; 5]);
    assert_eq!(others.map(|(protocol, filter, topic)| protocol.matches(filter, topic)), [false; 4]);
    assert_eq!(
        [Mqtt, Kafka, Nats].map(|it| it.topic(Some("gate"), "a/é #.>")),
        ["gate/a/é _.>", "gate.a.___._", "gate.a/é_#._"]
    );
    assert_eq!(Nats.topic(None, "$JS.API.STREAM.DELETE.X"), "_JS.API.STREAM.DELETE.X");
}
