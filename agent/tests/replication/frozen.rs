//! Stores that earlier releases wrote. Every later one must read them, and write on. Never change one.

use std::fs;
use std::path::{Path, PathBuf};

use ripplestream::video::{self, Footage, Frames, Picture};
use ripplestream::{Mode, Store, items};

use crate::plugin::WithinOne;
use crate::support::{Desk, frame, table};

/// The streams whose exports are kept beside the store, each with the flags that make it.
const EXPORTS: [(&str, &str); 5] = [
    ("boiler.csv", "--stream boiler"),
    ("summary.csv", "--stream boiler --summary"),
    ("pattern.csv", "--stream pattern"),
    ("signature.csv", "--stream signature"),
    ("kinds.csv", "--stream kinds/b"),
];

fn frozen(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/frozen/format-{format}"))
}

fn log(lines: u64) -> String {
    table(0..lines).repeat(3)
}

#[test]
fn format_1_reads_as_it_did_and_goes_on() {
    let desk = Desk::new();
    assert!(desk.command("cp", "-r").arg(frozen(1).join("store")).arg("store").status().unwrap().success());
    assert_eq!(desk.run("verify store")["exact_packs_absent"], 0);
    for (file, flags) in EXPORTS {
        assert_eq!(desk.csv("store", flags), fs::read_to_string(frozen(1).join(file)).unwrap(), "{file}");
    }
    assert_eq!(desk.csv("store", "--exact"), table(40..160));

    let queried = desk.ours("sql store -o -").arg("SELECT * FROM boiler").output().unwrap().stdout;
    assert_eq!(queried, fs::read(frozen(1).join("boiler.csv")).unwrap());

    let store = Store::open(desk.path("store")).unwrap();
    for name in ["images", "coded"] {
        let read = |exact| {
            let frames =
                if exact { Frames::exact } else { Frames::new }(store.stream(name).unwrap(), None, None)
                    .unwrap();
            frames.map(|frame| frame.unwrap()).collect::<Vec<_>>()
        };
        for (number, (view, exact)) in (0..).zip(read(false).iter().zip(read(true))) {
            let (view_pixels, original) = (view.picture.to_rgb().unwrap(), frame(number));
            assert_eq!(
                (view.time, view.representative.is_some()),
                (number as i64 * 100_000_000, number % 5 > 0)
            );
            assert!(view_pixels.iter().zip(original.iter()).all(|(a, b)| a.abs_diff(*b) < 12));
            assert_eq!(*exact.picture.to_rgb().unwrap(), original);
        }
        assert_eq!(read(false).len(), 10);
    }
    assert!(
        items::read::<i32>(&store, "numbers", "within one").unwrap().map(Result::unwrap).eq([1, 5, 1, 1, 9])
    );
    for (number, lines) in [(0, 20), (1, 30)] {
        desk.run(&format!("restore store --stream logs --number {number} -o logs --force"));
        assert_eq!(fs::read_to_string(desk.path("logs/a/1.log")).unwrap(), log(lines));
    }
    desk.run("export store --stream clip -o clip.mkv");
    assert!(
        String::from_utf8(desk.command("ffprobe", "clip.mkv").output().unwrap().stderr)
            .unwrap()
            .contains("Audio: aac")
    );

    desk.ingest("store", 160..170, "--keep-exact --error 0.5");
    desk.run("push store core --exact");
    assert_eq!(desk.csv("core", "--exact"), table(40..170));

    // A purge and a prune of format 1's packs leave every other stream as it was.
    desk.run("remove store --stream kinds/a");
    desk.run("push store new --exact");
    desk.run("push store core --exact");
    assert!(desk.run("prune store --older-than 0s")["commits"].as_u64() > Some(10));
    for (store, (file, flags)) in
        ["core", "new"].into_iter().flat_map(|it| EXPORTS[2..].iter().map(move |export| (it, export)))
    {
        assert_eq!(desk.csv(store, flags), fs::read_to_string(frozen(1).join(file)).unwrap(), "{file}");
        desk.run(&format!("verify {store}"));
    }
}

/// Release 4eb66d5 wrote `carried` in five commits of 40 rows to each of three streams. They share their blocks, and
/// each block carries on from the model and the texts of the one before.
#[test]
fn blocks_that_carry_on_from_others_are_read_and_purged() {
    let rows = |stream: u64| {
        let row = |row: u64| format!("{},state {} of {stream}\n", 100 * stream + row * row % 41, row / 30);
        format!("count,state\n{}", (0..200).map(row).collect::<String>())
    };
    let desk = Desk::new();
    let carried = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replication/carried");
    assert!(desk.command("cp", "-r").arg(carried).arg("store").status().unwrap().success());
    let has_text = |stream: u64| {
        let text = format!(" of {stream}");
        desk.files("store").values().any(|bytes| bytes.windows(text.len()).any(|it| it == text.as_bytes()))
    };
    for removed in [1, 2] {
        for stream in removed..=3 {
            assert_eq!(desk.csv("store", &format!("--stream {stream}")), rows(stream));
        }
        assert!(has_text(removed));
        desk.run(&format!("remove store --stream {removed}"));
        assert!(!has_text(removed));
    }
    assert_eq!(desk.csv("store", "--stream 3"), rows(3));
    desk.run("verify store");
}

/// Writes the frozen store of a new format, with every kind of stream and of file.
#[test]
#[ignore = "it adds to the repository"]
fn freeze() {
    let (desk, target) = (Desk::new(), frozen(ripplestream_store::FORMAT_VERSION));
    fs::create_dir_all(target.parent().unwrap()).unwrap();
    fs::create_dir(&target).expect("a format is frozen only once");
    for commit in 0..4 {
        desk.ingest("store", 40 * commit..40 * commit + 40, "--error 0.5 --keep-exact --summary 1h");
        (commit == 0)
            .then(|| desk.ours("follow store --stream boiler --consumer first --once").output().unwrap());
    }
    desk.run("prune store --older-than 0s --discard unreplicated");
    desk.run("prune store --forget first");

    let values = ripplestream_datasets::series::recurring(
        1,
        &ripplestream_datasets::series::walk(2, 96, 1.0),
        8,
        0.02,
    );
    desk.save(
        "pattern.csv",
        format!("value\n{}", values.iter().map(|value| format!("{value}\n")).collect::<String>()),
    );
    desk.run("ingest store pattern.csv --error 0.1");
    desk.run("ingest store pattern.csv --error 1% --form signature --stream signature");
    desk.save("kinds.csv", "key,time,count,share,on,note\na,2026-03-29T01:59:59.5+01:00,1,NaN,true,x\nb,2026-03-29T03:00:00+02:00,,-0.0,false,\"é, y\"\nb,2026-01-01T00:00:00+01:00,-9007199254740993,inf,,\n");
    desk.run("ingest store kinds.csv --key key");
    fs::create_dir(desk.path("images")).unwrap();
    (0..10).for_each(|number| frame(number).save(desk.path(&format!("images/{number}.png"))).unwrap());
    desk.run("ingest store images --preset guarded --keep-exact");
    let clip = "-v error -f lavfi -i testsrc=s=32x24:d=0.5:r=10 -f lavfi -i sine=d=0.5:r=8000 -b:a 8k -pix_fmt yuv420p -bitexact clip.mp4";
    assert!(desk.command("ffmpeg", clip).status().unwrap().success());
    desk.run("ingest store clip.mp4 --preset guarded");
    desk.run("compact store");

    let (mut store, mut options) =
        (Store::open_as(desk.path("store"), "edge").unwrap(), video::Options::default());
    options.rule.preset = video::Preset::Guarded;
    (options.cache, options.keep_exact) = (Some(desk.path("cache")), true);
    let pictures = (0..10).map(|number| Ok(Picture::from_rgb(32, 24, frame(number).to_vec())?));
    video::write(&mut store, "coded", Footage::pictures(pictures), Mode::Create, &options, &()).unwrap();
    items::write(&mut store, "numbers", WithinOne, [1, 5, 2, 0, 9], &items::Options::new("within one"))
        .unwrap();
    drop(store);
    for lines in [20, 30] {
        desk.save("logs/a/1.log", log(lines));
        desk.run("snapshot store logs");
    }
    desk.ingest("store", 0..5, "--stream removed");
    desk.run("remove store --stream removed");

    EXPORTS.iter().for_each(|(file, flags)| fs::write(target.join(file), desk.csv("store", flags)).unwrap());
    assert!(desk.command("cp", "-r store").arg(target).status().unwrap().success());
}
