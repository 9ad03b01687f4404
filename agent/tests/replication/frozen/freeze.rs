//! Making the frozen store of a format that is about to be released.

use std::fs;

use ripplestream::items::{self, Entry, Metadata};
use ripplestream::video::{self, Footage, Picture};
use ripplestream::{Mode, Store};

use super::{EXPORTS, OF_FORMAT_2, frozen, log};
use crate::plugin::WithinOne;
use crate::support::{Desk, frame, noise};

/// A plugin's items with times and metadata.
pub fn dated() -> impl Iterator<Item = Entry<i32>> {
    (0..).zip([1, 5, 2]).map(|(second, item)| {
        let time = format!("2026-01-05T08:00:0{second}+01:00").parse().unwrap();
        Entry::new(item).at(time).with(Metadata::new(&second).unwrap())
    })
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

    add_what_format_2_has(&desk);
    add_forgotten_streams(&desk);

    for stream in OF_FORMAT_2 {
        fs::write(target.join(format!("{stream}.csv")), desk.csv("store", &format!("--stream {stream}")))
            .unwrap();
    }
    fs::copy(desk.path("clip.mp4"), target.join("clip.mp4")).unwrap();
    EXPORTS.iter().for_each(|(file, flags)| fs::write(target.join(file), desk.csv("store", flags)).unwrap());
    assert!(desk.command("cp", "-r store").arg(target).status().unwrap().success());
}

/// It is the chain of another writer, which is made apart so that pruning it leaves the first as it is.
fn add_what_format_2_has(desk: &Desk) {
    let ingest = |rows, flags: &str| desk.ingest("other", rows, &format!("--writer gate {flags}"));
    // Folds, of which a prune leaves one that stands for a single commit.
    for minute in 0..40 {
        ingest(minute..minute + 1, "--stream folded --error 0.5");
        if minute == 2 {
            desk.ours("follow other --stream folded --consumer first --once").output().unwrap();
        }
    }
    desk.run("compact other");
    desk.run("prune other --older-than 0s --discard unreplicated");
    desk.run("prune other --forget first");
    let mut store = Store::open_as(desk.path("other"), "gate").unwrap();
    store.forget_inputs(4, |_| true).unwrap();
    let mut options = items::Options::new("within one");
    options.keep_exact = true;
    items::write_entries(&mut store, "dated", WithinOne, dated().map(Ok), &options).unwrap();
    drop(store);

    // Corrections of a block and of a fold, whose rows are then purged, and one whose rows are not.
    ingest(0..90, "--stream corrected --error 0.5 --summary 1h --unit celsius=°C --tag site=north");
    desk.save("fix.csv", "time,celsius,note\n2026-01-01T00:20:00Z,99.5,checked\n");
    for stream in ["corrected", "folded"] {
        desk.run(&format!("ingest other fix.csv --writer gate --stream {stream} --on-conflict replace"));
        desk.run(&format!(
            "delete other --writer gate --stream {stream} --from 2026-01-01T00:10 --to 2026-01-01T00:15"
        ));
    }
    // A name that has been freed and taken again.
    ingest(0..5, "--stream new-name");
    desk.run("remove other --writer gate --stream new-name");
    ingest(5..9, "--stream new-name");
    desk.run("compact other");
    desk.run("delete other --writer gate --stream corrected --from 2026-01-01T01:20 --columns state");

    // A block that is long enough for outlines and the tabled model, with a column that follows from two others.
    let mut first = 500;
    let row = |noise: &[u8]| {
        first += i32::from(noise[0] % 3) - 1;
        let second = i32::from(noise[1] % 4);
        format!("{first},{second},{}\n", first + 10 * second)
    };
    let rows: String = noise(1, 18_000).chunks(2).map(row).collect();
    desk.save("long.csv", format!("first,second,total\n{rows}"));
    desk.run("ingest other long.csv --writer gate --effort low");

    // A video's own file, twice and out of order.
    for start in ["20260301_090000", "20260301_080000"] {
        desk.save(&format!("{start}/door_{start}.mp4"), fs::read(desk.path("clip.mp4")).unwrap());
        desk.run(&format!("ingest other {start} --writer gate"));
    }

    // A squeezed pack.
    (0..20).for_each(|kind| {
        desk.save(&format!("wide/wide-{kind}.csv"), format!("field_{kind},on\n{kind},true\n"))
    });
    desk.run("ingest other wide --writer gate");
    assert!(desk.command("cp", "-r other/gate store").status().unwrap().success());
}

/// A chain whose index has forgotten the streams on either side of one that goes on.
fn add_forgotten_streams(desk: &Desk) {
    let ingest = |rows, stream: &str| desk.ingest("third", rows, &format!("--writer yard --stream {stream}"));
    let prune = || desk.run("prune third --older-than 0s --discard unreplicated");
    for stream in ["earlier", "stayed", "later"] {
        ingest(0..5, stream);
    }
    prune();
    ingest(5..10, "stayed");
    Store::open_as(desk.path("third"), "yard").unwrap().end_emptied_streams(0).unwrap();
    prune();
    ingest(10..15, "stayed");
    ingest(15..20, "newcomer");
    assert!(desk.command("cp", "-r third/yard store").status().unwrap().success());
}
