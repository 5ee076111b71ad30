//! Waiting for a condition that can only be polled, such as a lock's release or a program's exit.

use std::time::{Duration, Instant};

use backon::{BlockingRetryable, ExponentialBuilder};

const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_micros(50))
    .with_max_delay(Duration::from_millis(20))
    .without_max_times();

/// Calls `look` at growing intervals, until it finds something or `patience` is used up. It looks at least once.
pub(super) fn poll<T>(patience: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    (|| look().ok_or(())).retry(PAUSES).when(|()| began.elapsed() < patience).call().ok()
}

/// Waits until `is_done`, or until `patience` is used up.
pub(crate) fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) {
    poll(patience, || is_done().then_some(()));
}
