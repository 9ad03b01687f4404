//! What messages become.

use std::fs;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Desk, Hub, metric, readings, take, until};

/// Hands each list to an agent of its own, so that each is a commit.
fn submit(desk: &Desk, settings: &str, topic: &str, commits: &[&[&str]]) {
    desk.configure(&format!("interval = \"1h\"\n[[source]]\nembedded = true\n{settings}"));
    for payloads in commits {
        let agent = desk.embed();
        agent.submit(payloads.iter().map(|payload| (topic, payload))).unwrap();
        agent.stop().unwrap();
    }
}

fn reasons(desk: &Desk) -> Vec<String> {
    desk.column("core", "rejected-messages", "reason").iter().map(|it| it.as_str().unwrap().into()).collect()
}

#[test]
fn a_stream_grows_with_its_messages() {
    let desk = Desk::new();
    let commits: [&[&str]; 3] = [
        &[r#"{"time": "2026-01-01T00:00:00Z", "value": 21, "wind": "unavailable"}"#],
        &[r#"{"time": "2026-01-01T02:00:01.5+02:00", "value": 21.5, "wind": 3, "door": {"open": true}}"#],
        &[
            r#"{"value": "unavailable", "wind": 4, "time": 1767225602000, "tags": ["a", 1], "id": 9007199254740993}"#,
        ],
    ];
    submit(&desk, "", "room", &commits);
    let expected = [
        json!({"time": "2026-01-01T00:00:00.000Z", "value": 21.0, "wind": "unavailable", "door.open": null, "tags": null, "id": null}),
        json!({"time": "2026-01-01T02:00:01.500+02:00", "value": 21.5, "wind": 3, "door.open": true, "tags": null, "id": null}),
        json!({"time": "2026-01-01T00:00:02.000Z", "value": "unavailable", "wind": 4, "door.open": null, "tags": r#"["a", 1]"#, "id": "9007199254740993"}),
    ];
    assert_eq!(desk.rows("core", "room"), expected);
}

#[test]
fn a_message_without_a_time_gets_its_arrival() {
    let (desk, before) = (Desk::new(), jiff::Timestamp::now().as_millisecond());
    submit(
        &desk,
        "",
        "t",
        &[&["21.5", " -3e2\r\n", "7\0", "unavailable", r#"{"value": 1, "time": null}"#, "21.5"]],
    );
    assert_eq!(
        desk.column("core", "t", "value"),
        json!([21.5, -300.0, 7.0, "unavailable", 1.0, 21.5]).as_array().unwrap()[..]
    );
    for time in desk.column("core", "t", "time") {
        let time = time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        assert!((before..=jiff::Timestamp::now().as_millisecond()).contains(&time));
    }
}

#[test]
fn times_are_read_as_they_were_meant() {
    let cases = [
        ("", r#"{"ts": 1767225600.123456}"#, json!({"ts": "2026-01-01T00:00:00.123456Z"})),
        (
            "",
            r#"{"Timestamp": "1767225600000000001"}"#,
            json!({"Timestamp": "2026-01-01T00:00:00.000000001Z"}),
        ),
        ("", r#"{"time": 1.7672256e9}"#, json!({"time": "2026-01-01T00:00:00Z"})),
        ("", r#"{"Time": "2026-01-01 08:00:00"}"#, json!({"Time": "2026-01-01T08:00:00"})),
        ("time_unit = \"ms\"", r#"{"time": -1500}"#, json!({"time": "1969-12-31T23:59:58.500Z"})),
        (
            "time_field = \"meta.at\"",
            r#"{"meta": {"at": "2026-01-01"}, "time": 5}"#,
            json!({"meta.at": "2026-01-01T00:00:00", "time": 5}),
        ),
    ];
    for (settings, payload, row) in cases {
        let desk = Desk::new();
        submit(&desk, settings, "t", &[&[payload]]);
        assert_eq!(desk.rows("core", "t"), [row], "{payload}");
    }
}

#[test]
fn what_cannot_be_read_is_kept_aside_with_its_cause() {
    let desk = Desk::new();
    let wide = Value::Object((0..1025).map(|field| (field.to_string(), json!(1))).collect()).to_string();
    let bad = [
        ("", "empty"),
        ("21,5", "one number or two"),
        ("1,234", "one number or two"),
        ("\u{1}\u{2}", "control characters"),
        (r#"{"value": nand}"#, "not JSON"),
        (r#"{"value": 1, "value": 2}"#, "\"value\" twice"),
        ("cpu load=1\ncpu load=", "point 2"),
        (&wide, "more than 1024 fields"),
    ];
    let good: Vec<String> = readings(0..2).collect();
    let payloads: Vec<&str> =
        [&*good[0]].into_iter().chain(bad.map(|(payload, _)| payload)).chain([&*good[1]]).collect();
    submit(&desk, "", "t", &[&payloads]);
    desk.assert_readings("t", 2);
    assert_eq!(desk.column("core", "rejected-messages", "payload"), bad.map(|(payload, _)| payload));
    for (reason, (_, cause)) in reasons(&desk).iter().zip(bad) {
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn a_message_with_a_bad_time_keeps_its_values_and_that_time() {
    let (desk, before) = (Desk::new(), jiff::Timestamp::now().as_second());
    let times =
        [json!(30), json!("01/02/2026 10:00"), json!("9999-01-01T00:00:00Z"), json!("2026-01-01T00:00:00")];
    let bad = times.iter().zip(1..).map(|(time, value)| json!({"time": time, "value": value}).to_string());
    let payloads: Vec<String> = readings(0..1).chain(bad).collect();
    submit(&desk, "error = { \"*\" = 0.4 }", "t", &[&Vec::from_iter(payloads.iter().map(String::as_str))]);
    desk.assert_readings("t", 5);
    for (row, time) in desk.rows("core", "t")[1..].iter().zip(times) {
        assert_eq!(row[if time.is_string() { "time (text)" } else { "time (count)" }], time);
        assert!(row["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second() >= before);
    }
    assert_eq!(desk.count("core", "rejected-messages"), 0);
}

#[test]
fn a_float_widens_a_column_unless_its_integers_would_change() {
    let desk = Desk::new();
    submit(&desk, "summary = \"1h\"", "t", &[&["1"], &["2"], &["3"]]);
    submit(&desk, "", "t", &[&["41.5"]]);
    assert_eq!(desk.column("core", "t", "value"), [1.0, 2.0, 3.0, 41.5]);

    submit(&desk, "", "mixed", &[&["1"]]);
    fs::write(desk.path("mixed.csv"), "time,value\n2026-01-01T00:00:00Z,9007199254740993\n").unwrap();
    desk.run("ingest edge mixed.csv --writer gate");
    submit(&desk, "", "mixed", &[&["2"], &["41.5"]]);
    assert_eq!(desk.column("core", "mixed", "value"), [1, 9_007_199_254_740_993_i64, 2]);
    assert!(reasons(&desk)[0].contains("does not fit"));
}

#[test]
fn a_topic_is_only_ever_a_name() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true\nerror = { \"*\" = 1 }");
    let agent = desk.embed();
    let topics = ["x", "gate/x", "../../up", "bad\ntopic", "rejected-messages"];
    agent
        .submit(topics.iter().zip(0..).map(|(topic, value)| (topic, format!("{{\"a\\\"\\n\": {value}.25}}"))))
        .unwrap();
    agent.submit([("binary", b"\xFF\x00\\")]).unwrap();
    desk.until_at_core("rejected-messages", 3);
    let metrics = agent.metrics();
    agent.stop().unwrap();
    assert_eq!(["gate/x", "gate/gate/x", "../../up"].map(|stream| desk.count("core", stream)), [1, 1, 1]);
    assert_eq!(metric(&metrics, "rejected_messages_total"), 3.0);
    assert!(metrics.contains(r#"ripplestream_worst_error{field="a\"\n"} "#), "{metrics}");
    let binary =
        desk.rows("core", "rejected-messages").into_iter().find(|row| row["topic"] == "binary").unwrap();
    assert_eq!((&binary["payload"], &binary["escaped"]), (&json!(r"\xff\x00\\"), &json!(true)));
}

#[test]
fn bounds_hold_and_a_bare_one_blurs_no_identifier() {
    let value = |row: u64| 20.0 + (row as f64 / 9.0).sin();
    let message =
        |row| json!({"value": value(row), "id": 1000 + row % 3, "gust": {"speed": -value(row)}}).to_string();
    let payloads: Vec<String> = (0..300).map(message).collect();
    let payloads: Vec<&str> = payloads.iter().map(String::as_str).collect();
    for (settings, bounds) in
        [("error = 0.5", [0.5, 0.0]), ("error = { gust.speed = \"1%\", absent = 3 }", [0.0, 0.21])]
    {
        let desk = Desk::new();
        submit(&desk, settings, "t", &[&payloads[..100], &payloads[100..]]);
        assert_eq!(desk.column("core", "t", "id"), (0..300).map(|row| 1000 + row % 3).collect::<Vec<_>>());
        for (column, bound) in ["value", "gust.speed"].into_iter().zip(bounds) {
            let errors = desk
                .column("core", "t", column)
                .into_iter()
                .zip(0..)
                .map(|(read, row)| (read.as_f64().unwrap().abs() - value(row)).abs());
            let worst = errors.fold(0.0, f64::max);
            assert!(worst <= bound && worst >= bound / 4.0, "{settings}: {column} is off by {worst}");
        }
    }
}

#[test]
fn a_log_counts_once_even_if_it_is_torn_or_outlives_its_commit() {
    let desk = Desk::new();
    desk.configure("interval = \"1h\"\n[[source]]\nembedded = true");
    let agent = desk.embed();
    agent.commit().unwrap();
    for value in ["0", "1"] {
        agent.submit([("t", value)]).unwrap();
    }
    let file = desk.path("edge/.agent/gate/log/000000000001.log");
    let bytes = fs::read(&file).unwrap();
    agent.stop().unwrap();

    // As after a kill between the commit and the deletion, and then one in the middle of a write.
    fs::write(&file, &bytes).unwrap();
    fs::write(file.with_file_name("000000000002.log"), &bytes[..bytes.len() - 1]).unwrap();
    desk.embed().stop().unwrap();
    assert_eq!(desk.column("core", "t", "value"), [0, 1, 0]);
    assert!(!file.exists());
}

#[test]
fn compaction_links_a_day_of_messages_to_the_days_before() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    desk.configure(&format!("interval = \"1h\"\n{}", hub.source()));
    let agent = desk.embed();
    until("it connected", || metric(&agent.metrics(), "source_up") == 1.0);
    // A day has 256 readings that nothing in it predicts, and a commit has fewer than a streamlet.
    let reading = |number: u64| {
        let (time, level) =
            (1_767_225_600 + 300 * number, (number % 256).pow(3).wrapping_mul(0x9E37_79B9) % 9973);
        format!(r#"{{"time": {time}, "level": {level}}}"#)
    };
    for commit in 0..129 {
        hub.publish("valve", (16 * commit..16 * (commit + 1)).map(reading));
        until("they are committed", || {
            agent.commit().is_ok() && desk.count("edge", &hub.topic("valve")) == 16 * (commit + 1)
        });
    }
    agent.stop().unwrap();
    let held = || {
        let stats = desk.run("stats core");
        let own = stats["streams"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == hub.topic("valve"))
            .unwrap()
            .clone();
        (
            desk.rows("core", &hub.topic("valve")),
            own["linked"].as_u64().unwrap(),
            own["bytes_stored"].as_u64().unwrap(),
        )
    };
    let (rows, linked, _) = held();
    desk.run("compact core");
    let after = held();
    assert_eq!((rows.len(), linked, &after.0), (2064, 0, &rows));
    assert!(after.1 > 0 && after.2 < 1500, "{} links, {} bytes", after.1, after.2);

    let other = Desk::new();
    let Some(elsewhere) = Hub::mqtt(&other) else { return };
    let mut application = elsewhere.listen("#");
    assert_eq!(desk.run(&format!("relay core {} --once", elsewhere.url))["published"], 2064);
    let relayed = take(&mut *application, 2064).into_iter().map(|it| String::from_utf8(it.payload).unwrap());
    assert!(relayed.eq((0..2064).map(|number| reading(number).replace(' ', ""))));
}

#[test]
fn many_sets_of_fields_take_far_fewer_bytes_than_their_messages() {
    let desk = Desk::new();
    let round = |second: u64| {
        let message = move |device: u64| {
            (
                format!("devices/{device}"),
                format!(r#"{{"time": {}, "level_{device}": {}}}"#, 1_767_225_600 + second, device * second),
            )
        };
        desk.submit((0..200).map(message));
        desk.run("stats core")["bytes_stored"].as_u64().unwrap()
    };
    let sizes = [1, 2, 3].map(round);
    assert!(sizes[2] - sizes[1] < 200 * 12, "{sizes:?}");
    desk.run("remove edge --stream devices/8 --writer gate");
    for store in ["edge", "core"] {
        assert_eq!(desk.column(store, "devices/7", "level_7"), [7, 14, 21]);
        desk.run(&format!("verify {store}"));
    }
}

#[test]
fn commits_of_a_minute_from_many_sensors_are_folded_though_they_are_small_already() {
    let desk = Desk::new();
    desk.configure("interval = \"1h\"\n[[source]]\nembedded = true\nerror = 0.5");
    let (agent, mut random) = (desk.embed(), ChaCha8Rng::seed_from_u64(1));
    let mut levels = [20.0; 150];
    for second in 0..33 * 60 {
        levels.iter_mut().for_each(|level| *level += random.random_range(-0.3..0.3));
        let message = |(sensor, level)| {
            (format!("s/{sensor}"), format!(r#"{{"time": {}, "value": {level:.2}}}"#, 1_767_225_600 + second))
        };
        agent.submit(levels.iter().enumerate().map(message)).unwrap();
        if second % 60 == 59 {
            agent.commit().unwrap();
        }
    }
    agent.stop().unwrap();
    let (rows, compacted) = (desk.rows("edge", "s/7"), desk.run("compact edge"));
    assert!(compacted["bytes"].as_u64() < compacted["bytes_before"].as_u64(), "{compacted}");
    let stream = ripplestream::Store::open(desk.path("edge")).unwrap().stream("s/7").unwrap();
    let lengths = Vec::from_iter(stream.track(0).map(|segment| segment.unwrap().items));
    assert!(lengths.len() <= 8 && lengths.iter().any(|rows| *rows >= 16 * 60), "{lengths:?}");
    assert_eq!(desk.rows("edge", "s/7"), rows);
}
