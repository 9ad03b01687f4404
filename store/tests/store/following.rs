//! Reading while a store grows.

use ripplestream_store::{Error, Exact, Follower, Result, Store, Unreplicated};

use crate::log::{Site, all, grow, items, prune_to, pruning, push};

fn poll(follower: &mut Follower) -> Result<Vec<u64>> {
    let Some((offsets, new)) = follower.poll()? else { return Ok(Vec::new()) };
    assert_eq!(items(&new, 0)?, all(offsets.clone()));
    Ok(all(offsets))
}

#[test]
fn followers_get_every_item_once_while_the_core_is_pushed_to_and_compacted() {
    let site = Site::new();
    std::thread::scope(|scope| {
        let follow = |offset: u64| {
            let (mut follower, mut seen) = (Follower::new(site.at("core"), "s").from(offset), Vec::new());
            for _ in 0..60_000 {
                seen.extend(poll(&mut follower).unwrap());
                if seen.last() == Some(&399) {
                    break;
                }
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            assert_eq!(seen, all(offset..400));
        };
        [0, 0, 123].into_iter().for_each(|offset| _ = scope.spawn(move || follow(offset)));
        let mut edge = site.edge(0);
        for round in 0..40 {
            grow(&mut edge, if round % 10 == 9 { 73 } else { 3 });
            push(&edge, site.at("core"), Exact::Nothing).unwrap();
            Store::open(site.at("core")).unwrap().compact(&()).unwrap();
        }
    });
}

#[test]
fn a_named_follower_goes_on_where_it_stopped_and_prune_waits_for_it() {
    let site = Site::new();
    let mut edge = site.edge(3);
    let named = || Follower::new(site.at("edge"), "s").named("a/b ~ c");
    assert_eq!(poll(&mut named()).unwrap(), all(0..3));
    let mut follower = named();
    assert_eq!(poll(&mut follower).unwrap(), all(0..3), "they were not dealt with");
    follower.save().unwrap();
    grow(&mut edge, 2);
    let pruned = edge.prune(&pruning(Unreplicated::All), &()).unwrap();
    assert!(pruned.commits == 3 && pruned.held_back[0].contains("consumer a/b ~ c"), "{pruned:?}");
    assert_eq!(poll(&mut named()).unwrap(), all(3..5));
}

#[test]
fn a_follower_is_told_of_what_it_has_missed() {
    let site = Site::new();
    let mut edge = site.edge(3);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    grow(&mut edge, 5);
    prune_to(&mut edge, 6).unwrap();
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    let mut follower = Follower::new(site.at("core"), "s").from(1);
    assert_eq!(poll(&mut follower).unwrap(), [1, 2]);
    assert!(matches!(poll(&mut follower), Err(Error::PrunedOffset { offset: 3, next: 6, .. })));
    assert_eq!(poll(&mut follower).unwrap(), [6, 7]);
    assert_eq!(poll(&mut Follower::new(site.at("edge"), "s")).unwrap(), [6, 7]);

    edge.remove_everywhere("s").unwrap();
    grow(&mut edge, 20);
    push(&edge, site.at("core"), Exact::Nothing).unwrap();
    assert!(matches!(poll(&mut follower), Err(Error::Replaced(_))));
}
