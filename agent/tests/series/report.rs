//! What the page says about series. The Python tests open it in a browser.

use std::fs;

use crate::support::{Desk, floats, notices, within};

impl Desk {
    #[track_caller]
    fn page(&self, store_and_flags: &str) -> String {
        self.run(&format!("report {store_and_flags} -o page.html --force"));
        fs::read_to_string(self.path("page.html")).unwrap()
    }
}

/// Twenty times the same 64 values, but for a little noise.
fn cycles() -> Vec<f64> {
    (0..1280)
        .map(|row| f64::from(row % 64 * (row % 64) * 7919 % 1013) + f64::from(row * row % 7) / 100.0)
        .collect()
}

#[test]
fn originals_are_drawn_where_the_exact_layer_is() {
    let (desk, mut options) = (Desk::new(), within("0.5"));
    options.keep_exact = true;
    let worst = desk.append("tank", &floats(&cycles()), &options).worst_error["value"];
    let page = desk.page("store");
    assert!(page.contains(r#"class="line original""#));
    let shown: f64 = page.split_once("worst error ").unwrap().1.split_once(',').unwrap().0.parse().unwrap();
    assert!((shown / worst - 1.0).abs() < 0.005, "{shown} against {worst}");

    desk.run("push store core");
    let copy = desk.page("core");
    assert!(!copy.contains(r#"class="line original""#) && copy.contains("no value moved by more than"));

    desk.append("tank", &floats(&cycles()), &within("0.5"));
    assert!(desk.page("store").contains("In the 50% whose originals are here"));
}

#[test]
fn reuse_is_counted_across_commits() {
    let desk = Desk::new();
    let linked: u64 = (0..2).map(|_| desk.append("tank", &floats(&cycles()), &within("0.5")).linked).sum();
    let page = desk.page("store");
    let uses = page
        .split("stands in for ")
        .skip(1)
        .map(|rest| rest.split_once(' ').unwrap().0.parse::<u64>().unwrap());
    assert_eq!((uses.collect::<Vec<_>>(), linked), (vec![39, 39], 78));
}

#[test]
fn many_streams_are_all_listed_and_can_be_chosen() {
    let desk = Desk::new();
    let rows = (0..600).map(|row| format!("tank-{},{}\n", row % 60, row * row % 101));
    desk.save("tanks.csv", "tank,level\n".to_owned() + &rows.collect::<String>());
    desk.run("ingest store tanks.csv --key tank --stream all");
    let all = desk.run("report store -o all.html");
    assert_eq!((&all["streams"], &all["detailed"]), (&60.into(), &50.into()));
    assert!(notices(&all).contains("the largest 50 of 60 streams"));
    assert_eq!(desk.page("store").matches("class=\"spark\"").count(), 60);
    assert_eq!(desk.page("store --stream *tank-5? --stream *tank-7").matches("<section").count(), 11);
}

#[test]
fn odd_values_make_no_odd_coordinates() {
    let desk = Desk::new();
    let streams: [&[f64]; 6] =
        [&[], &[1.0], &[f64::NAN; 3], &[f64::MAX, f64::MIN], &[5e-324, 0.0], &[f64::INFINITY, 1.0, 2.0]];
    for (number, values) in streams.into_iter().enumerate() {
        desk.append(&format!("s{number}"), &floats(values), &within("1"));
    }
    desk.save("far.csv", "time,level\n1700-01-01,1\n,5\n2250-01-01,9\n");
    desk.run("ingest store far.csv");
    let page = desk.page("store");
    assert_eq!(page.matches("<section").count(), 7);
    assert!(!page.contains("NaN") && !page.contains("inf") && page.len() < 60_000);
}

#[test]
fn a_page_replaces_nothing_unasked() {
    let desk = Desk::new();
    desk.append("tank", &floats(&cycles()), &within("0.5"));
    desk.save("mine.html", "mine");
    desk.refuses("report store -o mine.html", 1, &["mine.html", "--force"]);
    desk.refuses("report store -o mine.html --force --stream pump", 1, &["pump"]);
    assert_eq!(fs::read_to_string(desk.path("mine.html")).unwrap(), "mine");
    desk.refuses("report store -o page.csv", 2, &[".html"]);
    desk.refuses("report store -o store/page.html", 2, &["store"]);
    desk.refuses("report absent -o page.html", 1, &["no store"]);
}
