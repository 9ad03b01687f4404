//! A store knows who it is, to its brokers and under any host's name.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use ripplestream::Store;
use ripplestream_testing::program;

use crate::support::{Desk, Hub, readings};

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

fn each_agent_gets_every_message(start: fn(&Desk) -> Option<Hub>) {
    let [first, second, clone] = [(); 3].map(|()| Desk::new());
    let Some(hub) = start(&first) else { return };
    let desks = [&first, &second, &clone];
    desks.iter().for_each(|desk| desk.configure(&hub.source()));
    first.agent(1).terminate();
    copy(&first.path("edge"), &clone.path("edge"));
    let agents = desks.map(|desk| desk.agent(1));
    hub.publish("a", readings(0..40));
    for (desk, agent) in desks.into_iter().zip(agents) {
        desk.until_at_core(&hub.topic("a"), 40);
        agent.terminate();
        desk.assert_readings(&hub.topic("a"), 40);
    }
}

#[test]
fn agents_of_one_name_each_get_all_from_mqtt() {
    each_agent_gets_every_message(Hub::mqtt);
}

#[test]
fn agents_of_one_name_each_get_all_from_nats() {
    each_agent_gets_every_message(Hub::nats);
}

/// Two agents with one `client_id` are as the clones of a disk image on two machines.
fn twins(start: fn(&Desk) -> Option<Hub>) -> Option<(Hub, [Desk; 2])> {
    let desks = [Desk::new(), Desk::new()];
    let hub = start(&desks[0])?;
    desks.iter().for_each(|desk| desk.configure(&format!("{}client_id = \"twin\"", hub.source())));
    Some((hub, desks))
}

#[test]
fn a_second_agent_under_one_subscription_is_stopped_before_it_takes_anything() {
    for start in [Hub::mqtt, Hub::nats] {
        let Some((hub, [first, second])) = twins(start) else { continue };
        let _agents = [first.agent(1), second.spawn("agent agent.toml")];
        hub.publish("a", readings(0..20));
        second.until_logged("another agent seems to have this subscription");
        hub.publish("a", readings(20..40));
        first.until_at_core(&hub.topic("a"), 40);
        first.assert_readings(&hub.topic("a"), 40);
        assert_eq!(second.count("edge", &hub.topic("a")), 0);
    }
}

#[test]
fn agents_in_one_kafka_group_do_not_skip_what_the_other_has_read() {
    let Some((hub, desks)) = twins(Hub::kafka) else { return };
    desks[1].agent(1).terminate();
    hub.publish("a", readings(0..40));
    for desk in desks {
        desk.run_agent_until("sensors.a", 40);
        desk.assert_readings("sensors.a", 40);
    }
}

#[test]
fn an_agent_of_format_1_keeps_its_session_also_when_moved_or_replaced() {
    let desk = Desk::new();
    let Some(hub) = Hub::mqtt(&desk) else { return };
    let client = format!("ripplestream-gate-{}", &blake3::hash(hub.filter().as_bytes()).to_hex()[..8]);
    let mut former = hub.broker().subscribe(hub.filter(), &client).unwrap();
    assert!(former.receive(std::time::Duration::from_millis(100)).unwrap().is_none());
    drop(former);
    fs::create_dir(desk.path("old")).unwrap();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen/format-1/agent"),
        &desk.path("old/.agent"),
    );
    let run = |store: &str, number: u64| {
        let top = format!("store = {store:?}\npush = \"core\"\nwriter = \"gate\"\ninterval = \"200ms\"");
        fs::write(desk.path("agent.toml"), format!("{top}\n{}", hub.source())).unwrap();
        hub.publish("c", readings(number..number + 1));
        desk.run_agent_until("sensors/c", number + 1);
    };
    run("old", 0);
    for entry in walkdir::WalkDir::new(desk.path("old/.agent"))
        .into_iter()
        .flatten()
        .filter(|it| !it.path().to_string_lossy().contains("requests"))
    {
        assert_eq!(fs::metadata(entry.path()).unwrap().permissions().mode() & 0o077, 0, "{entry:?}");
    }
    copy(&desk.path("old"), &desk.path("moved"));
    fs::remove_dir_all(desk.path("old")).unwrap();
    run("moved", 1);
    desk.run("pull core successor --writer gate --take-over");
    run("successor", 2);
    desk.assert_readings("sensors/c", 3);
}

/// Runs the command on a host and a machine of these names, and returns the writers that its store then has.
fn run_on(desk: &Desk, host: &str, machine: &str, arguments: &str) -> Vec<String> {
    fs::write(desk.path("machine-id"), machine).unwrap();
    let script = r#"mount -t tmpfs none /etc && cat machine-id >/etc/machine-id &&
        echo "$1" >/proc/sys/kernel/hostname && exec "$0" $2"#;
    let mut command = desk.command("unshare", "--map-root-user --mount --uts sh -c");
    command
        .args([script, env!("CARGO_BIN_EXE_ripplestream"), host, arguments])
        .env_remove("RIPPLESTREAM_WRITER");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let store = Store::open(desk.path(arguments.split(' ').nth(1).unwrap())).unwrap();
    store.chains().map(|chain| chain.writer().into()).collect()
}

#[test]
fn the_writer_outlasts_the_hosts_name_but_is_never_another_machines_or_an_edges() {
    let desk = Desk::new();
    let Some(_) = program("unshare") else { return };
    fs::write(desk.path("t.csv"), "value\n1\n").unwrap();
    assert_eq!(run_on(&desk, "one", "a", "ingest edge t.csv"), ["one"]);
    assert_eq!(run_on(&desk, "two", "a", "ingest edge t.csv"), ["one"]);
    assert_eq!(desk.count("edge", "t"), 1);
    desk.run("push edge core");
    assert_eq!(run_on(&desk, "three", "a", "ingest core t.csv"), ["one", "three"]);

    desk.run("push edge near");
    let writers = run_on(&desk, "one", "a", "ingest near t.csv");
    assert!(writers.len() == 2 && writers[1].starts_with("one-"), "{writers:?}");
    assert_eq!(run_on(&desk, "one", "a", "ingest near t.csv --again"), writers);
    run_on(&desk, "one", "a", "ingest edge t.csv --again");
    assert_eq!(desk.run("push edge near")["commits"], 1);
    run_on(&desk, "one", "a", "pull edge restored");
    assert_eq!(run_on(&desk, "one", "a", "ingest restored t.csv --again"), ["one"]);

    let busy = Store::open_as(desk.path("core"), "three").unwrap();
    assert_eq!(run_on(&desk, "beside", "a", "ingest core t.csv"), ["beside", "one", "three"]);
    drop(busy);
    assert_eq!(run_on(&desk, "other", "b", "ingest edge t.csv"), ["one", "other"]);
    assert_eq!(run_on(&desk, "four", "a", "remove edge --stream one/t"), ["one", "other"]);
}
