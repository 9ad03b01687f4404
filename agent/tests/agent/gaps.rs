//! A loss that can be known is logged, counted, and seen at the core.

use std::fs;

use serde_json::Value;

use crate::support::{Desk, Hub, metric, readings, send, until};

/// Runs the agent until it has told of one gap, and returns that row.
fn the_gap(desk: &Desk) -> Value {
    let agent = desk.embed();
    desk.until_at_core("message-gaps", 1);
    until("it was counted", || metric(&agent.metrics(), "gaps_total") == 1.0);
    let lost = metric(&agent.metrics(), "lost_messages_total");
    agent.stop().unwrap();
    let [row] = <[Value; 1]>::try_from(desk.rows("core", "message-gaps")).unwrap();
    assert_eq!(row["messages"].as_f64().unwrap_or(0.0), lost);
    row
}

#[test]
fn an_mqtt_broker_that_has_forgotten_the_session() {
    let desk = Desk::new();
    let Some(mut hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&hub.source());
    desk.agent(1).terminate();
    hub.set_up(false);
    fs::remove_file(desk.path(&format!("{}.db", hub.port()))).unwrap();
    hub.set_up(true);
    desk.run_agent_until("message-gaps", 1);
    assert_eq!(desk.log().matches("a gap").count(), 1);
    assert!(desk.rows("core", "message-gaps")[0]["reason"].as_str().unwrap().contains("no session"));
    assert_eq!(desk.run(&format!("relay core {} --once", hub.url))["published"], 0);
}

/// The mock cluster keeps 5 MiB of each partition.
#[test]
fn kafka_offsets_that_were_deleted_unread() {
    let desk = Desk::new();
    let Some(hub) = Hub::kafka(&desk) else { return };
    desk.configure(&hub.source());
    hub.publish("a", readings(0..3));
    desk.run_agent_until("sensors.a", 3);
    hub.publish("a", readings(3..13).map(|reading| reading + &" ".repeat(900_000)));
    let lost = the_gap(&desk)["messages"].as_u64().unwrap();
    desk.run_agent_until("sensors.a", 13 - lost);
    assert_eq!(desk.column("core", "sensors.a", "value"), Vec::from_iter((0..3).chain(3 + lost..13)));
}

#[test]
fn a_jetstream_sequence_that_jumps() {
    let desk = Desk::new();
    let Some(hub) = Hub::nats(&desk) else { return };
    hub.ask_jetstream("STREAM.UPDATE.SENSORS", r#"{"name": "SENSORS", "subjects": ["sensors.>"]}"#);
    desk.configure(&hub.source());
    hub.publish("a", readings(0..3));
    desk.run_agent_until("sensors.a", 3);
    hub.publish("a", readings(3..6));
    hub.ask_jetstream("STREAM.MSG.DELETE.SENSORS", r#"{"seq": 5}"#);
    assert_eq!(the_gap(&desk)["messages"], 1);
    assert_eq!(desk.column("core", "sensors.a", "value"), [0, 1, 2, 3, 5]);
}

#[test]
fn other_subjects_are_no_gap_but_what_expires_unread_is() {
    for is_purged in [false, true] {
        let desk = Desk::new();
        let Some(hub) = Hub::nats(&desk) else { return };
        let limited = r#"{"name": "SENSORS", "subjects": ["sensors.>", "other.>"], "max_msgs": 20}"#;
        hub.ask_jetstream("STREAM.UPDATE.SENSORS", limited);
        desk.configure(&hub.source());
        let agent = desk.agent(1);
        for number in 0..3 {
            hub.publish("a", readings(number..number + 1));
            desk.until_at_core("sensors.a", number + 1);
            send(&hub.broker(), "other.a", readings(0..50));
        }
        agent.terminate();
        hub.publish("a", readings(3..4));
        desk.run_agent_until("sensors.a", 4);
        assert_eq!(desk.count("core", "message-gaps"), 0);

        hub.publish("a", readings(4..34));
        if is_purged {
            hub.ask_jetstream("STREAM.PURGE.SENSORS", "");
        }
        assert_eq!(the_gap(&desk)["place"], "SENSORS");
    }
}

#[test]
fn damage_to_the_log_costs_only_its_frame() {
    let desk = Desk::new();
    desk.configure("interval = \"1h\"\n[[source]]\nembedded = true");
    let agent = desk.embed();
    agent.commit().unwrap();
    for value in ["0", "1", "2"] {
        agent.submit([("t", value)]).unwrap();
    }
    let bytes = fs::read(desk.path("edge/.agent/gate/log/000000000001.log")).unwrap();
    agent.stop().unwrap();

    // A frame's mark, its length and its body, in the middle of a file and at its end.
    let frame = bytes.len() / 3;
    let places = [frame, frame + 6, frame + 20, 2 * frame, 2 * frame + 6, 2 * frame + 20];
    for (number, place) in (2..).zip(places) {
        let mut damaged = bytes.clone();
        damaged[place] ^= 1;
        fs::write(desk.path(&format!("edge/.agent/gate/log/{number:012}.log")), damaged).unwrap();
    }
    desk.embed().stop().unwrap();
    assert_eq!(desk.column("core", "t", "value"), [0, 1, 2, 0, 2, 0, 2, 0, 2, 0, 1, 0, 1, 0, 1]);
    assert_eq!(desk.count("core", "message-gaps"), 6);
}
