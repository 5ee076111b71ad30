//! Asking the operating system whether a process group is alive.

use std::sync::OnceLock;

/// A word that changes with each boot. It is empty on a system that has no such word.
pub(super) fn boot_id() -> &'static str {
    static ID: OnceLock<String> = OnceLock::new();

    #[cfg(target_os = "linux")]
    let read = || procfs::sys::kernel::random::boot_id().unwrap_or_default();
    #[cfg(not(target_os = "linux"))]
    let read = String::new;
    ID.get_or_init(read)
}

/// Whether any process of the group may still act. A process that is hidden, or that belongs to another user, counts
/// as one that may.
#[cfg(unix)]
pub(super) fn group_is_alive(group: u32) -> bool {
    use rustix::process::{Pid, test_kill_process_group};

    let pid = i32::try_from(group).ok().filter(|group| *group > 1).and_then(Pid::from_raw);
    pid.is_some_and(|pid| {
        test_kill_process_group(pid) != Err(rustix::io::Errno::SRCH) && !has_only_zombies(pid.as_raw_nonzero().get())
    })
}

#[cfg(not(unix))]
pub(super) fn group_is_alive(_: u32) -> bool {
    false
}

/// Whether the group has visible members, and all of them are dead. In a container whose first process reaps nothing,
/// dead orphans stay in their group as zombies.
#[cfg(target_os = "linux")]
fn has_only_zombies(group: i32) -> bool {
    let Ok(processes) = procfs::process::all_processes() else { return false };
    let stats = processes.filter_map(|process| process.ok()?.stat().ok());
    let mut members = stats.filter(|stat| stat.pgrp == group).peekable();
    members.peek().is_some() && members.all(|stat| matches!(stat.state, 'Z' | 'X'))
}

#[cfg(all(unix, not(target_os = "linux")))]
fn has_only_zombies(_: i32) -> bool {
    false
}
