//! What the page says about footage.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::{Desk, flat};

/// The grey level of each picture on a page.
fn levels(page: &str) -> Vec<u8> {
    let jpegs = page
        .split("base64,")
        .skip(1)
        .map(|rest| BASE64_STANDARD.decode(rest.split_once('"').unwrap().0).unwrap());
    jpegs.map(|jpeg| image::load_from_memory(&jpeg).unwrap().into_luma8()[(5, 5)][0]).collect()
}

#[test]
fn the_worst_replacements_stand_beside_their_representatives() {
    let desk = Desk::new();
    let mut options = desk.options();
    (options.keep_exact, options.crf) = (true, 0);
    desk.write(&[100, 104, 110, 102, 200, 220, 201].map(|level| flat([level; 3])), &options);
    desk.run("report store -o page.html");
    let page = String::from_utf8(desk.bytes("page.html")).unwrap();
    // The two pairs, worst first, and then the representatives by use.
    assert_eq!(levels(&page), [220, 200, 110, 100, 100, 200]);
    for words in
        ["Timeline", "moves by 20 of 255", "Frame 5, at 0:00, as it was", "Frame 0 stands in for 3 others"]
    {
        assert!(page.contains(words), "{words}");
    }

    desk.run("push store core");
    desk.run("report core -o core.html");
    let page = String::from_utf8(desk.bytes("core.html")).unwrap();
    assert_eq!(levels(&page), [100, 200]);
    assert!(page.contains("the originals of 0 of the 5 replaced frames"));
}
