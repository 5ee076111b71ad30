//! How a push and a pull handle a server's failures, and foreign keys in its listings.

use std::time::Duration;

use crate::common::Done;
use crate::mock::{Fault, Mock};
use crate::site::{Site, configure, settings};
use crate::{Machine, follower_of, noise, verifier_key};

/// A mock server that holds one remote segment, and the writer that pushed it.
fn pushed() -> (Mock, Site, Machine) {
    let (mock, writer) = (Mock::start(), Machine::writer());
    let site = Site::on(&mock);
    writer.save("a", noise(1, 100_000));
    writer.push(&site);
    (mock, site, writer)
}

fn name_in(mock: &Mock, folder: &str) -> String {
    mock.with_objects(|objects| objects.keys().find(|name| name.starts_with(folder)).unwrap().clone())
}

fn puts_content(head: &str) -> bool {
    head.starts_with("PUT /fleet/plans/content/")
}

#[test]
fn an_upload_that_gets_409_is_not_taken_as_done() {
    let overwrites: fn(&str) -> bool = |head| puts_content(head) && !head.contains("if-none-match");
    for (matches, conflicts, exit) in [(overwrites, 1, 0), (overwrites, usize::MAX, 7), (puts_content, 2, 0)] {
        // An interrupted push has left a damaged upload.
        let (mock, site, writer) = pushed();
        let (segment, content) = (name_in(&mock, "ledger"), name_in(&mock, "content"));
        mock.with_objects(|objects| (objects.remove(&segment), objects.get_mut(&content).unwrap()[20] ^= 1));
        mock.fail(conflicts, matches, || Fault::Status(409));
        writer.run(&site, &["push"]).exits(exit);
        if exit == 0 {
            follower_of(&site).assert_mirrors(&writer);
        } else {
            assert!(mock.with_objects(|objects| !objects.contains_key(&segment)));
        }
    }
}

#[test]
fn an_upload_that_fails_late_or_never_ends_is_tried_again() {
    for fault in [(|| Fault::Late(Duration::from_secs(3), 503)) as fn() -> Fault, || Fault::Silence] {
        let (mock, site, writer) = pushed();
        writer.save("b", "b");
        mock.fail(1, puts_content, fault);
        writer.run(&site, &["push", "--timeout", "5"]).exits(0);
        follower_of(&site).assert_mirrors(&writer);
    }
}

#[test]
fn a_download_that_stalls_goes_on_from_where_it_was() {
    let ((mock, site, writer), follower) = (pushed(), Machine::empty());
    mock.fail(1, |head| head.starts_with("GET /fleet/plans/content/"), || Fault::Stall);
    let pulled = follower.run(&site, &["pull", "--timeout", "5"]).exits(0).json();
    assert_eq!(pulled["bytes"], mock.with_objects(|objects| objects.values().map(Vec::len).sum::<usize>()));
    follower.assert_mirrors(&writer);
}

#[test]
fn damage_that_the_pusher_may_not_mend_is_reported_as_damage() {
    let (mock, site, writer) = pushed();
    let content = name_in(&mock, "content");
    mock.with_objects(|objects| objects.insert(content.clone(), Vec::new()));
    mock.fail(usize::MAX, puts_content, || Fault::Status(403));
    assert!(writer.run(&site, &["push"]).exits(4).stderr.contains(&content));
}

#[test]
fn stray_keys_of_any_shape_are_ignored() {
    let (mock, site, writer) = pushed();
    let next = format!("{:020}", writer.size());
    let files = ["Icon\r", "\u{1}", "/x", "./x", "../x", "", &format!("{next}\r"), &format!("{next}/"), "a/\r/0"];
    let strays = ["ledger", "leaves", "content", "purged"].map(|folder| files.map(|file| format!("{folder}/{file}")));
    mock.with_objects(|objects| objects.extend(strays.concat().into_iter().map(|name| (name, b"stray".to_vec()))));
    writer.save("b", "b");
    writer.run(&site, &["push"]).exits(0);
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn checking_many_small_segments_takes_no_more_requests_than_checking_two() {
    let (mock, site, writer) = pushed();
    let requests: Vec<_> = (0..20)
        .map(|number| {
            writer.save(&format!("m{number}"), noise(number + 2, 8000));
            mock.take_requests();
            assert!(writer.push(&site).checked_all);
            mock.take_requests()
        })
        .collect();
    assert_eq!(requests, [9; 20]);
}

#[test]
fn without_credentials_neither_the_server_nor_a_metadata_address_is_asked() {
    let (server, metadata, writer) = (Mock::start(), Mock::start(), Machine::writer());
    metadata.fail(usize::MAX, |_| true, || Fault::Status(404));
    let mut without_keys = settings(server.port);
    without_keys.retain(|(name, _)| !name.contains("_KEY"));
    without_keys.push(("AWS_METADATA_ENDPOINT", format!("http://127.0.0.1:{}", metadata.port)));
    for transfer in ["push", "pull"] {
        let mut command = writer.0.command(&[transfer, "s3://fleet/plans", "--trust", &verifier_key().to_string()]);
        let done = Done::wait(configure(&mut command, &without_keys).spawn().unwrap());
        assert_eq!([&server, &metadata].map(Mock::take_requests), [0, 0]);
        assert!(done.exits(5).stderr.contains("credentials are missing"));
    }
}
