//! Sharing work among threads that end with the call, and asking work to stop.

mod pause;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{Builder, scope};

pub use pause::Pause;

/// Runs `work` on up to `threads` threads at once, this one included, and gives what each returns.
///
/// If the system gives fewer threads, those there are must do all the work.
pub(crate) fn run<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    scope(|scope| {
        let helpers = Vec::from_iter((1..threads).filter_map(|_| Builder::new().spawn_scoped(scope, &work).ok()));
        let own = work();
        let joined = helpers.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        [own].into_iter().chain(joined).collect()
    })
}

/// `work` of each item, in order, computed on up to `threads` threads.
pub(crate) fn map<I: Sync, T: Send>(items: &[I], threads: usize, work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|at| *at < items.len());
    let shares =
        run(threads.min(items.len()), || Vec::from_iter(std::iter::from_fn(take).map(|at| (at, work(&items[at])))));
    let mut done = Vec::from_iter(shares.into_iter().flatten());
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, value)| value).collect()
}
