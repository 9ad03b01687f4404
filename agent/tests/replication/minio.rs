//! Against MinIO over TLS, with the policy that the manual gives an edge.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use ripplestream::Store;
use ripplestream_testing::program;
use ripplestream_testing::replicas::{Daemon, s3_settings};

use crate::folding::{assert_minutes, commit_minutes};
use crate::support::{Desk, Running, table};

struct Site {
    desk: Desk,
    server: Daemon,
}

impl Site {
    fn new() -> Self {
        let desk = Desk::new();
        let site = Self { server: Daemon::minio(&desk.path("")).unwrap(), desk };
        let manual = include_str!("../../../docs/replication.md");
        let policy = manual.split("```json\n").find(|block| block.contains("s3:PutObject")).unwrap();
        site.desk.save("policy.json", policy.split_once("```").unwrap().0);
        for step in [
            "ready s3",
            "mb s3/bucket",
            "admin policy create s3 edge policy.json",
            "admin user add s3 gateway-7 secret-of-gateway-7",
            "admin policy attach s3 edge --user gateway-7",
        ] {
            let mut mc = site.desk.command("mc", &format!("--config-dir mc {step}"));
            mc.env("MC_HOST_s3", format!("https://admin:secret-of-admin@127.0.0.1:{}", site.server.port));
            let output = mc.envs([("SSL_CERT_FILE", "ca.crt"), ("NO_PROXY", "127.0.0.1")]).output().unwrap();
            assert!(output.status.success(), "{step}: {output:?}");
        }
        site
    }

    fn command(&self, user: &str, arguments: &str) -> Command {
        let mut command = self.desk.ours(arguments);
        command.envs(s3_settings(self.server.port, user)).env("SSL_CERT_FILE", "ca.crt");
        command.env("AWS_ENDPOINT_URL", format!("https://127.0.0.1:{}", self.server.port));
        command
    }

    #[track_caller]
    fn run(&self, user: &str, arguments: &str) {
        let output = self.command(user, arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }
}

#[track_caller]
fn assert_refused(mut command: Command, cause: &str) {
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains(cause) && !said.contains("trying again"), "{said}");
}

#[test]
fn an_edge_with_the_manuals_policy_pushes_prunes_and_gets_its_requests_over_tls() {
    let Some(_) = program("minio").and(program("mc")) else { return };
    let site = Site::new();
    let desk = &site.desk;
    for rows in [0..10, 10..60_000] {
        desk.ingest("edge", rows, "--writer gateway-7");
        site.run("gateway-7", "push edge s3://bucket/site");
    }
    site.run("gateway-7", "prune edge --older-than 0s");
    assert_eq!(desk.csv("edge", "").lines().count(), 1);
    site.run("admin", "pull s3://bucket/site core");
    assert_eq!(desk.csv("core", ""), table(0..60_000));

    site.run("admin", "request s3://bucket/site --edge gateway-7 --error 0.25");
    let top = "store = \"edge\"\nwriter = \"gateway-7\"\npush = \"s3://bucket/site\"\ninterval = \"200ms\"";
    desk.save("in/.keep", "");
    desk.save("agent.toml", format!("{top}\n[[source]]\nfolder = \"in\""));
    let log = std::fs::File::create(desk.path("log")).unwrap();
    let agent = site.command("gateway-7", "agent agent.toml").stdout(Stdio::null()).stderr(log).spawn();
    let (_agent, start) = (Running(agent.unwrap()), Instant::now());
    let log = || std::fs::read_to_string(desk.path("log")).unwrap();
    while !log().contains("requests have changed") {
        assert!(start.elapsed() < Duration::from_secs(60) && !log().contains("AccessDenied"), "{}", log());
        std::thread::sleep(Duration::from_millis(25));
    }

    desk.ingest("other", 0..10, "--writer gateway-8");
    assert_refused(site.command("gateway-7", "push other s3://bucket/site"), "AccessDenied");
    assert_refused(
        site.command("gateway-7", "request s3://bucket/site --edge gateway-7 --error 9"),
        "AccessDenied",
    );
    let mut untrusting = site.command("admin", "push other s3://bucket/site");
    untrusting.env_remove("SSL_CERT_FILE");
    assert_refused(untrusting, "certificate");
}

#[test]
fn a_bucket_is_compacted_and_pruned_while_an_edge_pushes_and_a_core_pulls() {
    let Some(_) = program("minio").and(program("mc")) else { return };
    let site = Site::new();
    let (desk, bucket) = (&site.desk, "s3://bucket/site");
    let append =
        |minutes| commit_minutes(&mut Store::open_as(desk.path("edge"), "gateway-7").unwrap(), minutes);
    let push = || site.run("gateway-7", &format!("push edge {bucket}"));
    // Each day repeats the first, and so links to it.
    let repeat_day = || desk.ingest("edge", 0..1440, "--writer gateway-7 --again");
    append(0..20);
    repeat_day();
    push();
    site.run("admin", &format!("pull {bucket} core"));
    for round in 1..5 {
        std::thread::scope(|scope| {
            scope.spawn(|| site.run("admin", &format!("compact {bucket}")));
            scope.spawn(|| site.run("admin", &format!("pull {bucket} core")));
            append(20 * round..20 * (round + 1));
            repeat_day();
            push();
        });
    }
    push();
    site.run("admin", &format!("pull {bucket} other"));
    assert!(desk.files("other").keys().any(|file| file.extension().is_some_and(|it| it == "fold")));
    assert_minutes(&Store::open(desk.path("other")).unwrap(), 0..100);
    site.run("gateway-7", "compact edge");

    let prune = |flags: &str| {
        let output =
            site.command("admin", &format!("prune {bucket} --older-than 0s {flags}")).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let kept = prune("");
    assert!(kept.contains("pruned 0 commits") && kept.contains("--core"), "{kept}");
    append(100..101);
    push();
    let pruned = prune("--core core");
    assert!(pruned.contains("pruned 106 commits"), "{pruned}");
    repeat_day();
    push();
    site.run("gateway-7", "prune edge --older-than 0s");
    site.run("admin", &format!("pull {bucket} core"));
    assert_minutes(&Store::open(desk.path("core")).unwrap(), 0..101);
    assert_eq!(desk.csv("core", "").lines().count(), 1 + 6 * 1440);
}
