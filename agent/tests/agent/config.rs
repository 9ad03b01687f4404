//! Configurations as people type them.

use std::fs;

use crate::support::Desk;

const TOP: &str = "store = \"edge\"\n";
const SOURCE: &str = "[[source]]\nurl = \"mqtt://127.0.0.1:1\"\ntopic = \"sensors/#\"\n";

#[test]
fn a_fault_names_its_key_and_line() {
    let at_top = [
        ("intervall = \"1m\"", "did you mean `interval`"),
        ("interval = 60", "with its unit"),
        ("interval = \"soon\"", "soon"),
        ("interval = \"0s\"", ""),
        ("interval = 1m", "not TOML"),
        ("quota = \"lots\"", "lots"),
        ("metrics = \"0.0.0.0:9464\"", "loopback"),
        ("push = \"ftp://host/x\"", "s3://"),
        ("push = \"edge/core\"", "inside"),
        ("push = \"x/../edge\"", "inside"),
        ("push = \"user@host:/core\"", "mount it"),
        ("keep = \"1d\"", "needs `push`"),
        ("push = \"~/core\"", "not expanded"),
        ("writer = \"a/b\"", "cannot name a writer"),
        ("when_full = \"block\"", "\"wait\""),
    ];
    let in_source = [
        ("error = -1", "not an error bound"),
        ("error = \"0,5\"", "not an error bound"),
        ("error = true", "give a bound"),
        ("eror = 0.5", "did you mean `error`"),
        ("interval = \"1s\"", "above the first [[source]]"),
        ("min_error = 1", "at most the `error`"),
        ("time_unit = \"min\"", "s, ms, us or ns"),
        ("summary = \"hourly\"", "hourly"),
        ("ca_file = \"ca.pem\"", "mqtts://"),
        ("folder = \"in\"", "another [[source]]"),
        ("keep_exact = \"yes\"", "true or false"),
        ("password_file = \"absent\"", "absent"),
    ];
    let top = at_top.map(|(line, cause)| (format!("{TOP}{line}\n{SOURCE}"), line, 2, cause));
    let source = in_source.map(|(line, cause)| (format!("{TOP}{SOURCE}{line}\n"), line, 5, cause));
    let others = [
        (format!("{TOP}{}", SOURCE.replace("sensors/#", "sensors/*")), "topic", 4, "sensors/#"),
        (format!("{TOP}{}", SOURCE.replace("mqtt:", "tcp:")), "url", 3, "mqtt://"),
        (format!("{TOP}{}", SOURCE.replace(":1", ":1/sensors")), "url", 3, "ends after its port"),
        (format!("{TOP}{}", SOURCE.replace("[[source]]", "[source]")), "source", 2, "double brackets"),
        (format!("{TOP}{}", SOURCE.replace("topic", "# topic")), "topic", 2, "missing"),
        (format!("{TOP}{SOURCE}{SOURCE}"), "url", 6, "an earlier source"),
        (format!("{TOP}[[source]]\nfolder = \"in\"\ndate_order = \"dym\""), "date_order", 4, "dmy"),
        (SOURCE.into(), "store", 1, "missing"),
    ];
    let desk = Desk::new();
    for (text, line, number, cause) in top.into_iter().chain(source).chain(others) {
        fs::write(desk.path("agent.toml"), &text).unwrap();
        let place = format!("agent.toml, line {number}: `{}`: ", line.split(' ').next().unwrap());
        desk.refuses("agent agent.toml --check", 2, &[&place, cause]);
    }
}

#[test]
fn no_fault_shows_a_password() {
    let desk = Desk::new();
    let lines = [
        "url = \"mqtt://me:987654@127.0.0.1:port\"",
        "url = \"mqtt://me:987654\"",
        "url = \"mqt://me:987654@127.0.0.1\"",
        "url = mqtt://me:987654@127.0.0.1",
        "url = \"mqtt://me@127.0.0.1\"\npassword = 987654",
        "url = \"mqtt://me@127.0.0.1\"\npassword = \"987654",
        "url = \"mqtt://me@127.0.0.1\"\npassword_env = \"987654\"",
        "url = \"mqtt://me@127.0.0.1\"\npasword = \"987654\"",
        "camera = \"rtsp://me:987654@127.0.0.1/?key=987654\"",
    ];
    for lines in lines {
        fs::write(desk.path("agent.toml"), format!("{TOP}[[source]]\ntopic = \"a\"\n{lines}\n")).unwrap();
        let (status, json) = desk.try_run("agent agent.toml --check");
        assert!(status == 2 && !json.to_string().contains("987654"), "{json}");
    }
}

#[test]
fn a_check_touches_nothing_and_paths_start_at_the_file() {
    let desk = Desk::new();
    fs::create_dir(desk.path("etc")).unwrap();
    let text =
        format!("\u{feff}{TOP}push = 'core'\n{SOURCE}error = {{ flow = \"2%\" }}\n").replace('\n', "\r\n");
    fs::write(desk.path("etc/agent.toml"), text).unwrap();
    let summary = desk.run("agent etc/agent.toml --check")["summary"].to_string();
    assert!(
        summary.contains("etc/edge every 1m") && summary.contains("sensors/#, within flow=2%"),
        "{summary}"
    );
    assert_eq!(fs::read_dir(desk.path("etc")).unwrap().count(), 1);
}

#[test]
fn a_second_agent_on_a_store_is_refused() {
    let desk = Desk::new();
    desk.configure("[[source]]\nembedded = true");
    let _first = desk.embed();
    desk.configure(SOURCE);
    desk.refuses("agent agent.toml", 1, &["already open for writing"]);
}

#[test]
fn the_file_with_every_key_is_sound_and_knows_the_keys_that_it_has_commented_out() {
    let sample = include_str!("../../../packaging/agent.toml");
    let desk = Desk::new();
    fs::create_dir(desk.path("incoming")).unwrap();
    let load = |text: &str| {
        fs::write(desk.path("agent.toml"), text).unwrap();
        ripplestream::agent::Config::load(desk.path("agent.toml")).map_err(|error| error.to_string())
    };
    assert_eq!(load(sample).unwrap().sources.len(), 3);
    let misspelt = load(&sample.replace("# keep =", "kep =")).unwrap_err();
    assert!(misspelt.contains("no such key"), "{misspelt}");

    let is_key = |line: &&str| line.split(' ').nth(2) == Some("=") && !line.contains("embedded");
    for line in sample.lines().filter(|line| line.starts_with("# ")).filter(is_key) {
        let protocol = if line.contains("sasl") { "kafka://127" } else { "mqtt://127" };
        let fault =
            load(&sample.replace("mqtt://127", protocol).replace(line, &line[2..])).err().unwrap_or_default();
        assert!(!fault.contains("no such key"), "{fault}");
    }
}
