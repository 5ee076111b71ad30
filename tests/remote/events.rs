//! What pushing and pulling tell a host through `tracing`.

use crate::Machine;
use crate::logged::events;
use crate::site::Site;

#[test]
fn each_transfer_reports_how_it_ended() {
    let (site, writer, follower) = (Site::in_folder(), Machine::writer(), Machine::empty());
    let log = events(site.folder(), || _ = follower.pull(&site).unwrap_err());
    assert!(log.contains("WARN") && log.contains("a pull failed"), "{log}");

    writer.save("a", "a");
    let leaves = format!("leaves={} ", writer.size());
    let log = events(site.folder(), || _ = writer.push(&site));
    assert!(log.contains("a push ended") && log.contains(&leaves), "{log}");
    let log = events(site.folder(), || _ = follower.pull(&site).unwrap());
    assert!(log.contains("a pull ended") && log.contains(&leaves), "{log}");

    writer.erase(crate::id("a"));
    let log = events(site.folder(), || _ = writer.push(&site));
    assert!(log.contains("purged erased content"), "{log}");
}
