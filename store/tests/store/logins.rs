//! No error holds the login of a URL.

use ripplestream_store::{Error, Follower, Replica, Store, check_stream, check_writer};

use crate::log::Site;

#[track_caller]
fn is_discreet<T>(outcome: Result<T, Error>) {
    let error = outcome.err().expect("it is refused");
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
}

#[test]
fn a_url_in_place_of_a_folder_or_a_name_is_not_repeated() {
    let site = Site::new();
    let mut store = site.edge(1);
    for url in ["http://me:hunter2@host/x", "s3://me:hunter2/@bucket", "file://me:hunter2@host/x"] {
        is_discreet(Store::open(url));
        is_discreet(Store::open_as(site.at(url), "edge"));
        is_discreet(Store::create(site.at(url)));
        is_discreet(Follower::new(url, "s").poll());
        is_discreet(Replica::open(url));
        is_discreet(Replica::open(site.at(&url.replace("//", "/"))));
        is_discreet(store.forget(url));
        is_discreet(store.stream(url));
        is_discreet(store.rename_writer(url, "new"));
        is_discreet(check_writer(url));
        is_discreet(check_stream(&format!("{url}\n")));
    }
    is_discreet(Replica::open("me:hunter2@host/x"));
}

#[test]
fn an_endpoint_with_a_login_is_refused_before_any_request() {
    let settings = [
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_ENDPOINT_URL", "http://me:hunter2@127.0.0.1"),
    ];
    is_discreet(Replica::open_with("s3://bucket", settings.map(|(key, value)| (key.into(), value.into()))));
}
