//! Stopping a verification that is under way.

use std::sync::{Arc, Mutex};

use romdb::{ErrorCause, Pause, Reader, VerifyOptions};

use crate::site::*;

/// Verifies on one thread, and requests the stop at the first progress for which `is_time` says yes. Gives the numbers of
/// leaves that were reported from then on, and the size of the ledger.
#[track_caller]
fn stopped(reader: &Reader, options: VerifyOptions, is_time: fn(u64, u64) -> bool) -> (Vec<u64>, u64) {
    let (stop, reported) = (Pause::new(), Arc::new(Mutex::new(Vec::new())));
    let options = options.threads(1).stop_on(&stop).progress({
        let reported = reported.clone();
        move |done, all| {
            if stop.is_requested() || is_time(done, all) {
                stop.request();
                reported.lock().unwrap().push(done);
            }
        }
    });
    let error = reader.verify_with(&options).unwrap_err();
    assert_eq!((error.known_cause(), error.code()), (Some(&ErrorCause::Stopped), "STOPPED"), "{error:?}");
    let reported = reported.lock().unwrap().clone();
    (reported, reader.checkpoint().unwrap().size())
}

#[test]
fn no_leaf_is_checked_after_the_stop_and_the_handle_works_on() {
    let site = Site::new();
    let archive = site.open(Who::Writer);
    archive.append_all(&"stream://t/long".parse().unwrap(), (0..9000).map(|number| number.to_string())).unwrap();
    let (reported, size) = stopped(&archive, VerifyOptions::new(), |_, _| true);
    assert!(reported.len() == 1 && reported[0] < size / 2, "{reported:?} of {size}");
    assert_eq!(archive.load(id(POLICY)).unwrap().bytes(), POLICY_TEXT.as_bytes());
    assert!(archive.verify_with(&VerifyOptions::new().stop_on(&Pause::new())).unwrap().is_ok());
}

#[test]
fn a_large_material_is_not_checked_to_its_end_after_the_stop() {
    let site = Site::new();
    site.open(Who::Writer).save_material(&id("material://t/large"), vec![7; 5 << 20]).unwrap();
    let (reported, size) = stopped(&site.reader(), VerifyOptions::new(), |_, _| true);
    assert_eq!(reported, [size - 1]);
}

#[test]
fn a_stop_after_the_scan_is_no_finding_of_the_later_checks() {
    let site = Site::new();
    let kept = site.reader().checkpoint().unwrap();
    site.open(Who::Writer).save_material(&id("material://t/new"), "new").unwrap();
    for options in [VerifyOptions::new(), VerifyOptions::new().deep(true), VerifyOptions::new().since(kept)] {
        stopped(&site.reader(), options, |done, all| done == all);
    }
}

#[test]
fn a_stopped_verification_of_a_damaged_archive_gives_no_report() {
    let site = Site::new();
    let mut bytes = site.bytes();
    let at = memchr::memmem::find(&bytes, NOTES_TEXT.as_bytes()).unwrap();
    bytes[at] ^= 1;
    site.restore(&bytes);
    assert!(!site.reader().verify().unwrap().is_ok());
    stopped(&site.reader(), VerifyOptions::new(), |_, _| true);
}
