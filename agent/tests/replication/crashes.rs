//! Real ingests on a disk that fails, real processes that are killed, and a real disk that is full.

use std::time::{Duration, Instant};
use std::{env, fs};

use ripplestream::series::{self, Bound, Selection};
use ripplestream::{IngestOptions, Result, Store};
use ripplestream_testing::program;

use crate::disk::{FAULTS, Simulated};
use crate::support::{Desk, frame, noise, table};

#[test]
fn an_ingest_of_tables_and_frames_fails_at_every_operation() {
    let desk = Desk::new();
    // The inputs are checked against the store's real path.
    fs::create_dir(desk.path("edge")).unwrap();
    let mut options = IngestOptions::default().keeping_exact(true);
    (options.series.error, options.video.cache, options.video.fps) =
        (Bound::Absolute(0.5).into(), Some(desk.path("cache")), Some(10.0));
    options.video.rule.preset = ripplestream::video::Preset::Guarded;
    let ingest = |disk: &Simulated, upto: u64| -> Result<()> {
        desk.save("boiler.csv", table(0..upto));
        fs::create_dir_all(desk.path("camera")).unwrap();
        (0..upto)
            .for_each(|number| frame(number).save(desk.path(&format!("camera/{number:02}.png"))).unwrap());
        let mut store = Store::open_on(disk.shared(), desk.path("edge"), Some("edge"))?;
        ripplestream::ingest(&mut store, &[desk.path("boiler.csv"), desk.path("camera")], &options, &())
            .map(drop)
    };
    let held = |disk: &Simulated| {
        let (store, mut exact) =
            (Store::open_on(disk.shared(), desk.path("edge"), None).unwrap(), Selection::default());
        assert_eq!(store.verify(&()).unwrap().problems, []);
        exact.exact = true;
        let rows: usize =
            series::read(&store, "boiler", &exact).unwrap().map(|rows| rows.unwrap().num_rows()).sum();
        assert!(store.streams().map(|stream| stream.items()).eq([rows as u64; 2]));
        rows
    };
    let before = Simulated::new();
    ingest(&before, 6).unwrap();
    let done = before.fork();
    ingest(&done, 12).unwrap();
    for (fault, operation) in
        FAULTS.into_iter().flat_map(|fault| (0..=done.operations()).map(move |at| (fault, at)))
    {
        let disk = before.fork();
        disk.fail_at(operation, fault);
        let outcome = ingest(&disk, 12);
        disk.recover();
        assert!(held(&disk) == 12 || (held(&disk) == 6 && outcome.is_err()), "{fault:?} at {operation}");
        ingest(&disk, 12).unwrap();
        assert_eq!(held(&disk), 12, "{fault:?} at {operation}");
    }
}

/// Each command is killed at moments spread over the time that it takes, and no lock or debris is left.
#[test]
fn killed_commands_leave_stores_that_open_and_lose_nothing() {
    let desk = Desk::new();
    let commands = [
        "ingest edge boiler.csv --error 0.5 --keep-exact",
        "push edge core --exact",
        "compact edge",
        "prune edge --max-size 40kB",
        "pull core far",
    ];
    let mut takes = [Duration::ZERO; 5];
    for round in 0..16 {
        desk.save("boiler.csv", table(0..4_000 * (round + 1)));
        for (command, takes) in commands.iter().zip(&mut takes) {
            if round > 0 {
                let killed = desk.start(command);
                std::thread::sleep(takes.mul_f64(0.2 + round as f64 / 18.0));
                drop(killed);
                ["edge", "core", "far"]
                    .into_iter()
                    .for_each(|store| _ = desk.run(&format!("verify {store}")));
            }
            let start = Instant::now();
            desk.run(command);
            *takes = if round == 0 { start.elapsed() } else { *takes };
        }
    }
    assert_eq!(desk.csv("core", "--exact"), table(0..64_000));
    assert_eq!(desk.csv("far", ""), desk.csv("core", ""));
    assert!(desk.size("edge") <= 40_000 && !format!("{:?}", desk.files("").keys()).contains(".staged"));
}

#[test]
fn a_second_writer_is_refused_and_a_push_is_not() {
    let desk = Desk::new();
    desk.ingest("edge", 0..5, "");
    let _first = Store::open_as(desk.path("edge"), "edge").unwrap();
    desk.refuses("ingest edge boiler.csv --again", 1, &["already open for writing"]);
    assert_eq!(desk.run("push edge core")["commits"], 1);
}

/// It runs again in a mount namespace of its own, where it can mount a file system of one megabyte.
#[test]
fn on_a_full_disk_writing_fails_cleanly_and_reading_pushing_and_pruning_work() {
    const INSIDE: &str = "RIPPLESTREAM_TEST_MAY_MOUNT";
    let desk = Desk::new();
    if env::var_os(INSIDE).is_none() {
        let Some(_) = program("unshare") else { return };
        let mut again = desk.command("unshare", "--map-root-user --mount");
        let output =
            again.arg(env::current_exe().unwrap()).arg("on_a_full_disk").env(INSIDE, "1").output().unwrap();
        let printed =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
        return assert!(printed.contains("1 passed"), "{printed}");
    }
    fs::create_dir(desk.path("disk")).unwrap();
    assert!(desk.command("mount", "-t tmpfs -o size=1m small disk").status().unwrap().success());
    (0..4).for_each(|commit| _ = desk.ingest("disk/edge", 20_000 * commit..20_000 * (commit + 1), ""));
    desk.save("logs/big", noise(1, 2_000_000));
    desk.refuses("snapshot disk/edge logs", 1, &["No space left"]);
    assert!(fs::write(desk.path("disk/filler"), noise(2, 2_000_000)).is_err());

    let before = desk.files("disk/edge");
    desk.save("boiler.csv", table(80_000..80_010));
    for command in ["ingest disk/edge boiler.csv", "compact disk/edge", "push disk/edge disk/core"] {
        desk.refuses(command, 1, &["No space left"]);
    }
    assert_eq!((desk.files("disk/edge"), desk.csv("disk/edge", "")), (before, table(0..80_000)));
    desk.run(&format!("prune disk/edge --forget {}", desk.path("disk/core").display()));
    desk.run("push disk/edge core");
    assert_eq!(desk.run("prune disk/edge --max-size 1kB")["commits"], 4);
    desk.run("ingest disk/edge boiler.csv");
    desk.run("push disk/edge core");
    assert_eq!(desk.csv("core", ""), table(0..80_010));
    assert!(desk.command("umount", "disk").status().unwrap().success());
}
