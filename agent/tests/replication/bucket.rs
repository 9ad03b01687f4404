//! Against SeaweedFS. One server serves all of these, so they are steps of one test.

use std::time::Instant;

use ripplestream::series::Scan;
use ripplestream::{Exact, PullOptions, PushOptions, Replica, Store};
use ripplestream_testing::program;
use ripplestream_testing::proxy::Proxy;
use ripplestream_testing::replicas::{Daemon, s3_settings};
use serde_json::Value;

use crate::support::{Desk, noise, notices, table};

const EDGES: usize = 200;

struct Site {
    desk: Desk,
    line: Proxy,
}

impl Site {
    fn try_as(&self, user: &str, arguments: &str) -> (i32, Value) {
        let output =
            self.desk.ours(arguments).envs(s3_settings(self.line.port, user)).arg("--json").output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
    }

    /// Also gives the requests and the bytes that crossed the line.
    #[track_caller]
    fn run(&self, arguments: &str) -> (Value, u64, u64) {
        let (requests, bytes) = (self.line.requests(), self.line.bytes());
        let (status, json) = self.try_as("admin", arguments);
        assert_eq!(status, 0, "{arguments}: {json}");
        (json, self.line.requests() - requests, self.line.bytes() - bytes)
    }
}

#[test]
fn replication_through_a_real_s3_server() {
    let Some(_) = program("weed") else { return };
    let (folder, edges) =
        (tempfile::tempdir().unwrap(), Vec::from_iter((0..EDGES).map(|edge| format!("edge-{edge}"))));
    let server = Daemon::s3(folder.path(), &edges).unwrap();
    let site = || Site { desk: Desk::new(), line: Proxy::to(server.port).unwrap() };
    a_further_commit_costs_its_bytes_and_four_requests(&site());
    the_exact_layer_and_a_repair_come_through(&site());
    a_cut_push_is_tried_again_and_sends_only_what_is_missing(&site());
    a_conflict_and_a_timeout_are_tried_again(&site());
    a_server_without_conditional_writes_takes_pushes_but_none_of_a_clone(&site());
    a_further_pull_of_the_exact_layer_lists_only_what_is_new(&site());
    a_prune_checks_the_bucket_without_reading_it(&site());
    a_limit_is_kept(&site());
    a_partition_is_read_where_it_is(&site());
    a_query_is_answered_where_the_rows_are(&site());
    a_clone_is_refused_and_a_new_gateway_takes_over(&site());
    each_of_many_edges_needs_only_its_own_prefix(&site(), &edges);
    refusals_name_their_cause_and_no_secret(&site());
}

fn a_further_commit_costs_its_bytes_and_four_requests(site: &Site) {
    let (desk, mut rows) = (&site.desk, 0);
    for backlog in [1, 60] {
        for _ in 0..backlog {
            desk.ingest("edge", rows..rows + 10, "");
            rows += 10;
        }
        assert!(site.run("push edge s3://core/further").1 < 12);
        let stored = desk.ingest("edge", rows..rows + 10, "")["bytes_stored"].clone();
        rows += 10;
        let (moved, requests, bytes) = site.run("push edge s3://core/further/");
        assert_eq!((&moved["bytes"], requests), (&stored, 4));
        assert!(bytes < stored.as_u64().unwrap() + 6_000, "{bytes}");
        assert!(site.run("pull s3://core/further core").1 < 25);
        assert_eq!(desk.csv("core", ""), table(0..rows));
    }
    assert_eq!(site.run("push edge s3://core/further").0["files"], 0);
}

fn a_partition_is_read_where_it_is(site: &Site) {
    for part in 0..8 {
        let bytes = noise(part, 80_000);
        let rows = bytes.as_chunks().0.iter().map(|word| format!("{}\n", u32::from_le_bytes(*word)));
        site.desk.save("noise.csv", format!("level\n{}", rows.collect::<String>()));
        site.desk.run("ingest edge noise.csv");
    }
    let (.., whole) = site.run("push edge s3://core/scanned");
    let mut scan = Scan::default();
    scan.rows = 20_000;
    let edge = Vec::from_iter(Store::open(site.desk.path("edge")).unwrap().streams());
    let partition = scan.partitions(&edge, 1..=8, &()).unwrap().swap_remove(5);

    let before = site.line.bytes();
    let mut replica = Replica::open_with("s3://core/scanned", s3_settings(site.line.port, "admin")).unwrap();
    let core = replica.streams(None, &()).unwrap();
    let read = |streams| Vec::from_iter(partition.clone().read(streams).unwrap().map(Result::unwrap));
    assert_eq!(read(&core), read(&edge));
    assert_eq!(read(&edge).iter().map(|rows| rows.num_rows()).sum::<usize>(), 20_000);
    // One block of the eight, and the page of 64 KiB that holds its layout, twice.
    assert!(site.line.bytes() - before < whole / 2, "{} of {whole}", site.line.bytes() - before);
}

fn the_exact_layer_and_a_repair_come_through(site: &Site) {
    let desk = &site.desk;
    desk.ingest("edge", 0..60_000, "--error 0.5 --keep-exact");
    let day = "--exact --from 2026-01-20 --to 2026-01-21";
    site.run(&format!("push edge s3://core/exact {day}"));
    site.run(&format!("pull s3://core/exact core {day}"));
    assert_eq!(desk.csv("core", day), table(19 * 1_440..20 * 1_440));
    assert!(site.run("pull s3://core/exact core --exact").0["exact_files_absent"].as_u64() > Some(0));
    site.run("push edge s3://core/exact --exact");

    for (path, mut bytes) in desk.files("core").into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        bytes[20] ^= 4;
        desk.save(&format!("core/{}", path.display()), bytes);
    }
    site.run("pull s3://core/exact core --exact");
    assert_eq!(desk.files("core"), desk.files("edge"));
}

fn a_cut_push_is_tried_again_and_sends_only_what_is_missing(site: &Site) {
    const FILE: u64 = 1_500_000;
    for seed in 0..4 {
        site.desk.save(&format!("logs/{seed}"), noise(seed, FILE as usize));
        site.desk.run("snapshot edge logs");
    }
    site.line.cut_after(FILE * 5 / 2, true);
    let (status, json) = site.try_as("admin", "push edge s3://core/cut --retries 1");
    assert!(status == 1 && notices(&json).matches("trying again").count() == 1, "{json}");
    site.line.mend();
    assert_eq!(site.run("pull s3://core/cut core").0["commits"], 2);

    site.line.cut_after(FILE * 3 / 2, false);
    let (moved, _, bytes) = site.run("push edge s3://core/cut");
    assert!(
        moved["commits"] == 2 && notices(&moved).contains("trying again") && bytes < FILE * 27 / 10,
        "{bytes}: {moved}"
    );
    site.line.cut_after(FILE * 3 / 2, false);
    assert!(site.run("pull s3://core/cut core").2 < FILE * 27 / 10);
    assert_eq!(site.desk.files("core"), site.desk.files("edge"));
}

fn a_conflict_and_a_timeout_are_tried_again(site: &Site) {
    let answers = [(409, "OperationAborted"), (409, "ConditionalRequestConflict"), (400, "RequestTimeout")];
    for (part, (status, code)) in (0..).zip(answers) {
        site.desk.ingest("edge", 10 * part..10 * part + 10, "");
        site.line
            .answer_next_put(status, &format!("<Error><Code>{code}</Code><Message>no</Message></Error>"));
        let said = notices(&site.run("push edge s3://core/conflict").0);
        assert!(said.contains(&format!("answers {status}")) && said.contains("trying again"), "{said}");
    }
    site.run("pull s3://core/conflict core");
    assert_eq!(site.desk.csv("core", ""), table(0..30));
}

fn a_server_without_conditional_writes_takes_pushes_but_none_of_a_clone(site: &Site) {
    let desk = &site.desk;
    site.line.refuse_conditions();
    desk.ingest("edge", 0..10, "");
    assert!(desk.command("cp", "-a edge clone").status().unwrap().success());
    desk.ingest("edge", 10..20, "");
    desk.ingest("clone", 50..60, "");
    assert_eq!(site.run("push edge s3://core/plain").0["commits"], 2);
    let (status, json) = site.try_as("admin", "push clone s3://core/plain");
    assert!(status == 1 && json["error"].as_str().unwrap().contains("--take-over"), "{json}");
    site.run("pull s3://core/plain core");
    assert_eq!(desk.csv("core", ""), table(0..20));
}

fn a_further_pull_of_the_exact_layer_lists_only_what_is_new(site: &Site) {
    let desk = &site.desk;
    let mut replica = Replica::open_with("s3://core/listed", s3_settings(site.line.port, "admin")).unwrap();
    let (mut core, mut options) = (Store::create(desk.path("core")).unwrap(), PullOptions::default());
    options.exact = Exact::All;
    let mut pull = || {
        let before = site.line.bytes();
        replica.pull(&mut core, &options, &()).unwrap();
        site.line.bytes() - before
    };
    let mut costs = Vec::new();
    for part in 0..12 {
        desk.ingest("edge", 100 * part..100 * part + 100, "--error 0.5 --keep-exact");
        // The exact layer of these comes after later commits have been pulled.
        let is_late = [3, 4].contains(&part);
        site.run(if is_late { "push edge s3://core/listed" } else { "push edge s3://core/listed --exact" });
        pull();
        costs.push(pull());
    }
    assert!(costs[11] < costs[1] + 200, "{costs:?}");
    assert_eq!(desk.csv("core", "--exact"), table(0..1200));
}

fn a_prune_checks_the_bucket_without_reading_it(site: &Site) {
    let desk = &site.desk;
    let mut store = Store::open_as(desk.path("edge"), "edge").unwrap();
    for seed in 0..40 {
        desk.save(&format!("logs/{seed}"), noise(seed, if seed == 20 { 1_500_000 } else { 20_000 }));
        ripplestream::snapshot::take(&mut store, "logs", desk.path("logs"), &Default::default(), &())
            .unwrap();
    }
    drop(store);
    let sent = site.run("push edge s3://core/pruned").2;
    desk.run("compact edge");
    assert_eq!(desk.run("prune edge --older-than 0s")["commits"], 0, "without keys the bucket is away");

    // Another client puts other bytes of the same length in a pack's place.
    let (path, bytes) =
        desk.files("edge").into_iter().rfind(|(path, _)| path.extension() == Some("pack".as_ref())).unwrap();
    desk.save("other", noise(99, bytes.len()));
    let url = format!("http://127.0.0.1:{}/core/pruned/{}", site.line.port, path.display());
    let put = format!(
        "-sSf --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 -u admin:secret-of-admin -H x-amz-content-sha256:UNSIGNED-PAYLOAD -T other {url}"
    );
    assert!(desk.command("curl", &put).status().unwrap().success());

    let (pruned, _, bytes) = site.run("prune edge --older-than 0s");
    assert!(pruned["commits"] == 40 && notices(&pruned).contains("sent again"), "{pruned}");
    assert!(bytes < sent / 10, "{bytes} of {sent}");
    site.run("pull s3://core/pruned core");
    assert_eq!(desk.run("verify core")["commits"], 40);
}

/// A slow machine can only make it take longer.
fn a_limit_is_kept(site: &Site) {
    site.desk.save("logs/1", noise(9, 300_000));
    site.desk.run("snapshot edge logs");
    for transfer in
        ["push edge s3://core/limit", "pull s3://core/limit core", "push edge folder", "pull folder far"]
    {
        let start = Instant::now();
        site.run(&format!("{transfer} --limit 8Mbit/s"));
        assert!(start.elapsed().as_secs_f64() > 0.29, "{transfer}");
    }
}

fn a_query_is_answered_where_the_rows_are(site: &Site) {
    for rows in [0..100, 100..250] {
        site.desk.ingest("edge", rows, "");
    }
    site.run("push edge s3://core/queried");
    let mut command = site.desk.ours("sql s3://core/queried -o -");
    let output =
        command.arg("SELECT * FROM boiler").envs(s3_settings(site.line.port, "admin")).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), table(0..250));
}

fn a_clone_is_refused_and_a_new_gateway_takes_over(site: &Site) {
    let desk = &site.desk;
    desk.ingest("edge", 0..10, "");
    site.run("push edge s3://core/clones");
    assert!(desk.command("cp", "-a edge clone").status().unwrap().success());
    desk.ingest("edge", 10..20, "");
    site.run("push edge s3://core/clones");
    desk.ingest("clone", 50..60, "");
    let (status, json) = site.try_as("admin", "push clone s3://core/clones");
    assert!(
        status == 1
            && json["error"]
                .as_str()
                .unwrap()
                .contains("pull s3://core/clones STORE --writer edge --take-over"),
        "{json}"
    );

    desk.run("rename clone edge second");
    site.run("pull s3://core/clones clone --writer edge --take-over");
    desk.ingest("clone", 20..30, "");
    site.run("push clone s3://core/clones");
    site.run("pull s3://core/clones core");
    assert_eq!(desk.csv("core", "--stream edge/boiler"), table(0..30));
    assert_eq!(desk.csv("core", "--stream second/boiler").lines().count(), 21);
}

fn each_of_many_edges_needs_only_its_own_prefix(site: &Site, edges: &[String]) {
    site.desk.save("boiler.csv", table(0..5));
    for edge in edges {
        let mut store = Store::open_as(site.desk.path(edge), edge).unwrap();
        ripplestream::ingest(&mut store, &[site.desk.path("boiler.csv")], &Default::default(), &()).unwrap();
        let mut replica = Replica::open_with("s3://core/site", s3_settings(site.line.port, edge)).unwrap();
        assert_eq!(replica.push(&store, &PushOptions::default(), &()).unwrap().commits, 1);
    }
    let (status, json) = site.try_as("edge-1", "push edge-2 s3://core/site");
    assert!(status == 1 && json["error"].as_str().unwrap().contains("AccessDenied"), "{json}");
    site.run("pull s3://core/site core");
    assert_eq!(site.desk.run("stats core")["items"], 5 * EDGES);
}

fn refusals_name_their_cause_and_no_secret(site: &Site) {
    site.desk.ingest("edge", 0..5, "");
    for (user, place, status, cause) in [
        ("stranger", "s3://core/x", 1, "InvalidAccessKeyId"),
        ("", "s3://core/x", 2, "AWS_ACCESS_KEY_ID"),
        ("admin", "s3://admin:secret-of-admin@core/x", 2, "s3://BUCKET/PREFIX"),
        ("admin", "s3://core/a/../b", 2, ".."),
        ("admin", "https://admin:secret-of-admin@127.0.0.1/core", 2, "directory"),
    ] {
        let (actual, json) = site.try_as(user, &format!("push edge {place}"));
        assert!(actual == status && json["error"].as_str().unwrap().contains(cause), "{place}: {json}");
        assert!(!json.to_string().contains("secret-of"), "{json}");
    }
    // The addresses are the server's own, so that nothing else is asked whatever happens.
    let own = format!("http://127.0.0.1:{}", site.line.port);
    let (requests, mut push) = (site.line.requests(), site.desk.ours("push edge s3://core/x"));
    push.envs(s3_settings(site.line.port, "")).env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "secret-of-task");
    push.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &own).env("AWS_METADATA_ENDPOINT", &own);
    let said = String::from_utf8(push.output().unwrap().stderr).unwrap();
    assert!(
        said.contains("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") && site.line.requests() == requests,
        "{said}"
    );
    site.desk.refuses("ingest s3://core/x boiler.csv", 2, &["a store is a folder"]);
    let (status, json) = site.try_as("admin", "pull s3://core/nothing-here nowhere");
    assert!(status == 1 && json["error"].as_str().unwrap().contains("no store"), "{json}");
}
