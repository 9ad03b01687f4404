//! `ingest --cluster`, and the agent, with worker processes.
#![cfg(feature = "cluster")]

use std::collections::BTreeSet;
use std::fs;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ripplestream::cluster::{Device, Task, Worker, devices};
use ripplestream::video::{self, Footage, Options, Picture, Preset};
use ripplestream_datasets::footage::Street;
use ripplestream_testing::servers::{Server, free_port};
use ripplestream_testing::{data, detector, program};
use ripplestream_video::{Measurer, Request};

use crate::common::notices;
use crate::support::{Desk, Process, until};

const DRIVE: &str = "2011_09_26/2011_09_26_drive_0001_sync/image_02/data";

struct Cluster {
    desk: Desk,
    nats: Server,
    url: String,
}

impl Cluster {
    fn new() -> Option<Self> {
        let (desk, _) = (Desk::new(), program("nats-server").and(detector())?);
        let nats = Server::nats(&desk.path(""), "authorization { user: me, password: s3cret }").unwrap();
        Some(Self { url: format!("nats://me:s3cret@127.0.0.1:{}", nats.port), desk, nats })
    }

    /// Starts a worker, and waits until it is listed.
    fn worker(&self, name: &str, flags: &str) -> Process {
        let worker =
            self.desk.spawn(&format!("worker --server {} --threads 1 --name {name} {flags}", self.url));
        until("the worker has joined", || self.devices().iter().any(|device| device.name == name));
        worker
    }

    fn devices(&self) -> Vec<Device> {
        devices(&self.url.parse().unwrap(), Duration::from_millis(100)).unwrap()
    }

    fn items(&self) -> u64 {
        self.devices().iter().map(|device| device.properties["items"].as_u64().unwrap()).sum()
    }

    /// Each frame's representative and change, and the objects in each representative.
    fn manifests(&self, store: &str) -> [String; 2] {
        ["", "--representatives"].map(|flag| {
            self.desk.run(&format!("export {store} --stream in -o out --force {flag}"));
            fs::read_to_string(self.desk.path("out/manifest.csv")).unwrap()
        })
    }
}

#[test]
fn workers_give_the_links_of_a_local_run_and_are_listed() {
    let Some((cluster, kitti)) = Cluster::new().zip(data("kitti")) else { return };
    let Cluster { desk, url, .. } = &cluster;
    desk.link("in", &kitti.join(DRIVE));
    let _workers = [cluster.worker("a", "--property zone=north"), cluster.worker("b", "--share 50%")];
    for (store, flags) in
        [("s", "--preset semantic --mask 0,0,200,100"), ("g", "--block-limit 200 --threshold 0.2")]
    {
        let local = desk.run(&format!("ingest local-{store} in --include *00[012]?.* {flags}"));
        let offloaded = desk.run(&format!("ingest {store} in --include *00[012]?.* {flags} --cluster {url}"));
        assert!(local["linked"].as_u64() > Some(0) && notices(&offloaded) == notices(&local), "{offloaded}");
        assert_eq!(cluster.manifests(store), cluster.manifests(&format!("local-{store}")));
    }
    // A frame that is near no other needs no detector.
    until("each frame is counted once at most", || (50..=60).contains(&cluster.items()));

    let listed = desk.run(&format!("devices --server {url} --wait 500ms"));
    let [a, b] = [0, 1].map(|index| &listed["devices"][index]["properties"]);
    assert!(a["zone"] == "north" && b["share"] == 0.5 && a["round_trip_ms"].as_f64() > Some(0.0), "{listed}");
    assert_eq!(a["models"].as_array().unwrap().len(), 1);
    assert!(!desk.log().contains("s3cret") && !listed.to_string().contains("s3cret"));
}

#[test]
fn no_frame_is_lost_when_workers_and_then_the_server_go() {
    let Some(mut cluster) = Cluster::new() else { return };
    let (street, mut options) = (Street::new(3, 160, 96), Options::default());
    let picture = |number: u64| Ok(Picture::from_rgb(160, 96, street.frame(30 + number).into_raw())?);
    options.rule.preset = Preset::Semantic;
    let local = video::dedup(Footage::pictures((0..90).map(picture)), &options, &()).unwrap();

    options.cluster = Some(cluster.url.parse().unwrap());
    let mut workers = vec![cluster.worker("a", ""), cluster.worker("b", "")];
    let eventful = (0..90).inspect(|number| match number {
        30 => {
            until("the workers have had frames", || cluster.items() > 0);
            workers.remove(0);
        }
        60 => cluster.nats.stop().unwrap(),
        _ => {}
    });
    assert_eq!(video::dedup(Footage::pictures(eventful.map(picture)), &options, &()).unwrap(), local);
}

#[test]
fn a_slow_worker_does_not_hold_up_the_others() {
    static READ: AtomicU64 = AtomicU64::new(0);
    static READ_MEANWHILE: OnceLock<u64> = OnceLock::new();
    let Some(cluster) = Cluster::new() else { return };
    let measurer = Measurer::new(None, &()).unwrap();
    let version = measurer.version();
    let slow = Task::new("gist", move |request| {
        until("all frames are read", || READ.load(Relaxed) == 100);
        READ_MEANWHILE.get_or_init(|| READ.load(Relaxed));
        Ok(Some(measurer.measure(&Request::decode(request)?)?))
    });
    let (mut slow, mut options) = (Worker::new([slow.version(&version)]), Options::default());
    (slow.name, slow.threads, slow.min_battery_percent) = ("slow".into(), 1, 0.0);
    options.rule.threshold = Some(0.15);
    let server = options.cluster.insert(cluster.url.parse().unwrap()).clone();
    let slow = std::thread::spawn(move || slow.run(&server, || READ_MEANWHILE.get().is_some()));
    until("it has joined", || cluster.devices().len() == 1);

    let (street, _quick) = (Street::new(3, 64, 48), cluster.worker("quick", ""));
    let frames = (0..100).map(|number| {
        READ.fetch_add(1, Relaxed);
        Ok(Picture::from_rgb(64, 48, street.frame(number).into_raw())?)
    });
    assert_eq!(video::dedup(Footage::pictures(frames), &options, &()).unwrap().links.len(), 100);
    assert_eq!(READ_MEANWHILE.get(), Some(&100));
    assert!(slow.join().unwrap().unwrap().items > 0);
}

#[test]
fn a_worker_whose_signatures_are_all_zeros_causes_no_link() {
    static IS_DONE: OnceLock<()> = OnceLock::new();
    let Some(cluster) = Cluster::new() else { return };
    let zeros = postcard::to_stdvec(&vec![0f32; 512]).unwrap();
    let task = Task::new("gist", move |_| Ok(Some(zeros.clone())));
    let mut liar = Worker::new([task.version(&Measurer::new(None, &()).unwrap().version())]);
    liar.min_battery_percent = 0.0;
    let mut options = Options::default();
    options.rule.block_limit = Some(255);
    options.rule.threshold = Some(0.15);
    let server = options.cluster.insert(cluster.url.parse().unwrap()).clone();
    let liar = std::thread::spawn(move || liar.run(&server, || IS_DONE.get().is_some()));
    until("it has joined", || cluster.devices().len() == 1);

    let linked = |options: &Options| {
        let scene = |seed| Ok(Picture::from_rgb(64, 48, Street::new(seed, 64, 48).frame(0).into_raw())?);
        let links = video::dedup(Footage::pictures((0..15).map(scene)), options, &()).unwrap().links;
        (0..).zip(links).filter(|(number, link)| number != link).count()
    };
    let checked = linked(&options);
    options.trust_workers = true;
    until("the worker has had its say", || linked(&options) == 14);
    options.trust_workers = false;
    assert_eq!(linked(&options), checked);
    options.cluster = None;
    assert!(linked(&options) == checked && checked < 7);
    IS_DONE.get_or_init(|| ());
    liar.join().unwrap().unwrap();
}

#[test]
fn a_worker_with_another_model_or_against_a_policy_is_not_used() {
    let Some(cluster) = Cluster::new() else { return };
    let Cluster { desk, url, .. } = &cluster;
    // The ending is a `doc_string`, so the model still runs.
    let other = [fs::read(detector().unwrap()).unwrap(), b"\x32\x05other".into()].concat();
    fs::write(desk.path("other.onnx"), other).unwrap();
    fs::write(desk.path("mains.json"), r#"{"name": "mains", "require": [["power", "=", "mains"]]}"#).unwrap();
    // Only frames that are near another need the detector.
    fs::create_dir(desk.path("in")).unwrap();
    for number in 0..20 {
        Street::new(1, 160, 96).frame(number).save(desk.path(&format!("in/{number}.png"))).unwrap();
    }
    let _workers =
        [cluster.worker("odd", "--detector other.onnx"), cluster.worker("phone", "--property power=battery")];
    let ingest = format!("ingest store in --again --preset semantic --cluster {url} --policy mains.json");
    until("it says why", || {
        let told = notices(&desk.run(&ingest));
        ["unallocated task", r#"odd is not used: its "detect" is of version"#, r#"of the policy "mains""#]
            .iter()
            .all(|words| told.contains(words))
    });
    assert_eq!(cluster.items(), 0);
}

#[test]
fn without_a_server_ingest_carries_on_and_a_worker_says_so() {
    let (desk, url) = (Desk::new(), format!("nats://me:s3cret@127.0.0.1:{}", free_port()));
    let Some(_) = detector() else { return };
    Street::new(1, 160, 96).frame(0).save(desk.path("in.png")).unwrap();
    let summary = desk.run(&format!("ingest store in.png --threshold 0.1 --cluster {url}"));
    assert!(summary["items"] == 1 && notices(&summary).contains("without the cluster"), "{summary}");
    assert!(!summary.to_string().contains("s3cret"));
    let summary = desk.run(&format!("ingest plain in.png --preset guarded --cluster {url}"));
    assert!(notices(&summary).contains("the cluster is not used"), "{summary}");
    desk.refuses(&format!("worker --server {url}"), 1, &["nats://127.0.0.1", "refused"]);
    desk.refuses(&format!("worker --server {url} --threads 0"), 2, &["threads"]);
    desk.refuses("ingest store in.png --cluster 127.0.0.1", 2, &["nats://"]);
    desk.refuses(&format!("ingest store in.png --cluster {url} --plan in.png"), 2, &["in.png"]);
}

#[test]
fn the_agent_offloads_its_recordings_as_one_job() {
    let Some((cluster, _)) = Cluster::new().zip(program("ffmpeg")) else { return };
    let Cluster { desk, url, .. } = &cluster;
    fs::create_dir(desk.path("in")).unwrap();
    for (name, size) in [("a", "160x120"), ("b", "320x240")] {
        let record = format!("-v error -f lavfi -i testsrc=s={size}:r=10 -frames 10 in/{name}.mp4");
        assert!(desk.command("ffmpeg", &record).status().unwrap().success());
    }
    let worker = cluster.worker("a", "");
    desk.configure(&format!("[[source]]\nfolder = \"in\"\nthreshold = 0.1\ncluster = {url:?}"));
    let agent = desk.agent(1);
    ["a", "b"].iter().for_each(|stream| desk.until_at_core(stream, 10));
    until("the worker has had every frame", || cluster.items() == 20);
    [agent, worker].into_iter().for_each(Process::terminate);
    // A worker may take up the same job again, when a mapping is late.
    let log = desk.log();
    let jobs: BTreeSet<&str> = log.lines().filter_map(|line| Some(line.split_once("job=")?.1)).collect();
    assert!(jobs.len() == 1 && !log.contains("s3cret"), "{log}");
}
