//! The state that all requests share, and its limits on the wire.

use std::sync::Arc;

use wip_http::Limits;

use super::browse::{Surveyor, Verification};
use super::drivers::Drivers;
use super::operations::Interfaces;
use super::paging::Bookmarks;
use super::read_cache::ReadCache;
use super::waiters::Waiters;
use crate::base::error::Result;
use crate::base::limits;
use crate::run::Host;

/// The sizes that the server and its clients allow on the wire. The largest response is a run's output in which every
/// byte is escaped.
#[expect(clippy::expect_used, reason = "the limits are constants")]
pub(crate) fn wire_limits() -> Limits {
    Limits::new(limits::REQUEST_BYTES, 8 * limits::VALUE_BYTES, limits::NESTING).expect("no limit is zero")
}

/// The state that all subjects' requests share. Nothing in it grows with the archive.
pub struct Worldspace {
    pub(super) host: Host,
    pub(super) interfaces: Interfaces,
    pub(crate) drivers: Drivers,
    pub(super) waiters: Waiters,
    pub(super) bookmarks: Bookmarks,
    pub(super) read_cache: ReadCache,
    pub(super) surveyor: Surveyor,
    pub(super) verification: Verification,
}

impl Worldspace {
    pub(crate) const DEFAULT_MAX_RUNS: usize = 16;
    pub(crate) const DEFAULT_MAX_REQUESTS: usize = 64;

    /// `max_requests` is how many requests the caller lets be at work at once.
    pub(crate) fn new(host: &Host, max_runs: usize, max_requests: usize) -> Result<Arc<Self>> {
        host.archive().require_own()?;
        host.archive().require_pinned()?;
        let drivers = Drivers::new(max_runs);
        let host = host.clone().pause_on(&drivers.pause);
        Ok(Arc::new(Self {
            host,
            interfaces: Interfaces::new()?,
            drivers,
            waiters: Waiters::among(max_requests),
            bookmarks: Bookmarks::default(),
            read_cache: ReadCache::default(),
            surveyor: Surveyor::default(),
            verification: Verification::default(),
        }))
    }

    /// The host, whose runs pause when the Worldspace stops.
    #[cfg(feature = "server")]
    pub(crate) fn host(&self) -> &Host {
        &self.host
    }

    /// Pauses the runs that are being driven, and waits for their current calls. Every wait for an event ends too, and
    /// so do the survey and the verification.
    pub(crate) fn stop(&self) {
        self.drivers.stop();
        self.surveyor.join();
        self.verification.join();
    }
}
