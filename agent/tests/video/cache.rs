//! What waits in the cache between runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ripplestream::video;
use ripplestream::{Mode, Store};

use crate::support::*;

#[test]
fn the_cache_is_private_and_forgets_a_stream_that_is_removed_or_replaced() {
    let desk = Desk::new();
    for (name, level) in [("gate", 100), ("yard", 200), ("door", 0), ("porch", 1)] {
        desk.save(&format!("{name}/0.png"), &flat([level; 3]));
    }
    let cached = || desk.files("cache/dictionaries");
    desk.run("ingest store gate yard --preset guarded");
    let others = cached();
    desk.run("ingest store door --preset guarded");
    desk.run("ingest store door --block-limit 3 --mask 0,0,1,1 --again");
    assert_eq!(desk.run("ingest store porch --preset guarded --share-with door")["linked"], 1);
    let folder = desk.path("cache/dictionaries");
    for path in cached().keys().map(|name| folder.join(name)).chain([folder.clone()]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
    assert_eq!(cached().len(), 5);

    // The names of the first release's files tell no stream.
    fs::write(folder.join("0123456789abcdef0123456789abcdef"), "pictures").unwrap();
    desk.run("remove store --stream door");
    assert!(cached() == others);

    let (mut store, mut exact) = (Store::open_as(desk.path("store"), "edge").unwrap(), desk.options());
    exact.rule = video::Rule::default();
    video::write(&mut store, "gate", footage(&[flat([5; 3])]), Mode::Replace, &exact, &()).unwrap();
    assert_eq!(cached().len(), 1);
}

#[test]
fn embeddings_are_compared_across_recordings_only_if_one_model_made_them() {
    let desk = Desk::new();
    fs::write(desk.path("own.jsonl"), r#"{"embedding": [1, 0]}"#).unwrap();
    let models = ["", "", "--embedding-model a", "--embedding-model b", "--embedding-model a"];
    let linked = (0..).zip(models).map(|(number, model)| {
        desk.save(&format!("{number}.png"), &flat([50 * number; 3]));
        let flags = format!("--preset semantic --annotations own.jsonl {model}");
        desk.run(&format!("ingest store {number}.png --stream door {flags}"))["linked"] == 1
    });
    assert_eq!(Vec::from_iter(linked), [false, false, false, false, true]);
}
