//! The agent is killed at random while the core comes and goes.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use ripplestream_brokers::{Broker, Outgoing};

use crate::support::{Desk, Hub, readings};

const KILLS: usize = 20;

/// Publishes readings until told to stop, and returns how many.
fn keep_publishing(broker: &Broker, topic: &str, is_done: &AtomicBool) -> u64 {
    let (mut publisher, mut count) = (broker.publisher("sensor").unwrap(), 0);
    while !is_done.load(Ordering::Relaxed) && count < 30_000 {
        let message = |payload: String| Outgoing {
            topic: topic.into(),
            payload: payload.into(),
            ..Outgoing::default()
        };
        publisher.publish(&readings(count..count + 10).map(message).collect::<Vec<_>>()).unwrap();
        count += 10;
        thread::sleep(Duration::from_millis(20));
    }
    count
}

#[test]
fn twenty_kills_and_an_absent_core_lose_nothing_and_repeat_nothing() {
    let desk = Desk::new();
    let (Some(mqtt), nats, kafka) = (Hub::mqtt(&desk), Hub::nats(&desk), Hub::kafka(&desk)) else { return };
    let hubs = [Some((mqtt, "a")), nats.map(|hub| (hub, "a")), kafka.map(|hub| (hub, "b"))];
    let hubs: Vec<(Hub, &str)> = hubs.into_iter().flatten().collect();
    desk.configure(&hubs.iter().map(|(hub, _)| hub.source()).collect::<String>());
    desk.agent(hubs.len()).terminate();

    // A file in the core's place makes every push fail. The agent is down while the two change places.
    let (core, away) = (desk.path("core"), desk.path("away"));
    fs::create_dir_all(&core).unwrap();
    let set_core = |is_there: bool| match (is_there, away.exists()) {
        (true, true) => fs::remove_file(&core).and_then(|()| fs::rename(&away, &core)).unwrap(),
        (false, false) => fs::rename(&core, &away).and_then(|()| fs::write(&core, "")).unwrap(),
        _ => {}
    };
    let (is_done, mut random) = (AtomicBool::new(false), ChaCha8Rng::seed_from_u64(6));
    let counts: Vec<u64> = thread::scope(|scope| {
        let feeds = hubs.iter().map(|(hub, leaf)| (hub.broker(), hub.topic(leaf), &is_done));
        let sensors: Vec<_> = feeds
            .map(|(broker, topic, is_done)| scope.spawn(move || keep_publishing(&broker, &topic, is_done)))
            .collect();
        for round in 0..KILLS {
            set_core(random.random_bool(0.6));
            let _agent = desk.spawn("agent agent.toml");
            // Some lives outlast the time for which JetStream holds back what the last did not acknowledge.
            // Others outlast the second in which MQTT's session is not read.
            let longest = match round % 7 {
                3 => 3500..4000,
                1 | 5 => 1100..1400,
                _ => 10..500,
            };
            thread::sleep(Duration::from_millis(random.random_range(longest)));
        }
        is_done.store(true, Ordering::Relaxed);
        sensors.into_iter().map(|sensor| sensor.join().unwrap()).collect()
    });

    set_core(false);
    let agent = desk.agent(hubs.len());
    set_core(true);
    for ((hub, leaf), &count) in hubs.iter().zip(&counts) {
        desk.until_at_core(&hub.topic(leaf), count);
    }
    agent.terminate();
    assert!(desk.log().contains("cannot push"));
    for ((hub, leaf), &count) in hubs.iter().zip(&counts) {
        desk.assert_readings(&hub.topic(leaf), count);
    }
    assert_eq!(desk.count("core", "message-gaps"), 0);
    desk.run("verify core");
}
