//! Items and outputs that are too large for a message.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ripplestream_cluster::{MAX_ITEM_BYTES, Task};

use crate::support::*;

/// The lease and the work queue.
const STREAMS: u64 = 2;

#[test]
fn they_go_through_the_object_store_and_leave_nothing_there() {
    let Some(rig) = Rig::new() else { return };
    let _worker = rig.join(worker("a", [shout()]));
    let pipeline = rig.start([Task::remote("shout")], 1);
    let texts = [(1 << 20) - 9, (1 << 20) - 8, 2_500_000].map(|size| "x".repeat(size));
    shouted(&pipeline, &texts.map(|text| (pipeline.submit(&*text).unwrap(), text)));
    until("the objects are deleted", || rig.ask("INFO")["streams"] == STREAMS);
    assert!(pipeline.submit(vec![0; MAX_ITEM_BYTES + 1]).unwrap_err().to_string().contains("64 MiB"));
    drop(pipeline);
    until("the queue is deleted", || rig.ask("INFO")["consumers"] == 0);
}

#[test]
fn a_pipeline_that_is_dropped_takes_its_objects_along() {
    static IS_DROPPED: AtomicBool = AtomicBool::new(false);
    let Some(rig) = Rig::new() else { return };
    let late = Task::new("late", |item| {
        until("the pipeline is dropped", || IS_DROPPED.load(Relaxed));
        Ok(Some(item.into()))
    });
    let late = rig.join(worker("a", [late]));
    let pipeline = rig.start([Task::remote("late")], 1);
    (0..4).for_each(|_| _ = pipeline.submit(vec![0; 2 << 20]).unwrap());
    until("two are at the server", || rig.ask("INFO")["memory"].as_u64() > Some(4 << 20));
    assert_eq!(rig.ask("INFO")["streams"], STREAMS + 2);
    drop(pipeline);
    IS_DROPPED.store(true, Relaxed);
    late.leave();
    assert_eq!(rig.ask("INFO")["streams"], STREAMS);
}

#[test]
fn one_that_the_server_cannot_hold_fails_alone() {
    let Some(rig) = Rig::with(tempfile::tempdir().unwrap(), "jetstream { max_memory_store: 3MB }") else {
        return;
    };
    let grow = Task::new("shout", |item| {
        Ok(Some(if item == b"grow" { vec![0; 4 << 20] } else { item.to_ascii_uppercase() }))
    });
    let _worker = rig.join(worker("a", [grow]));
    let pipeline = rig.start([Task::remote("shout")], 1);
    for item in [vec![0; 4 << 20], b"grow".into()] {
        pipeline.submit(item).unwrap();
        let failure = next(&pipeline).output.unwrap_err();
        assert!(failure.message.contains("object store has refused") && !failure.set_aside, "{failure}");
        assert_eq!(shouted(&pipeline, &submit(&pipeline, 2)), ["a", "a"]);
    }
    let (pipeline, text) = (rig.start([shout()], 1), "x".repeat(4 << 20));
    assert_eq!(shouted(&pipeline, &[(pipeline.submit(&*text).unwrap(), text)]), [""]);
    assert!(pipeline.notices().iter().any(|notice| notice.contains("was done here")));
    assert_eq!(rig.ask("INFO")["streams"], STREAMS);
}
