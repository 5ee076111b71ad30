//! Asking the operating system whether a process group is alive.

use std::fmt;
use std::sync::OnceLock;

/// A process group, as a driver notes it for the next driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub(super) id: u32,
    /// When the group's leader started, or 0 where that cannot be known. It tells the group from a later one with its id.
    started: u64,
}

impl Group {
    /// The group that the living process `id` leads.
    pub(super) fn of_leader(id: u32) -> Self {
        Self { id, started: start_time(id).unwrap_or(0) }
    }

    /// Reads what `Display` wrote.
    pub(super) fn parse(word: &str) -> Option<Self> {
        let (id, started) = word.split_once(':')?;
        Some(Self { id: id.parse().ok()?, started: started.parse().ok()? })
    }

    pub(super) fn is_alive(self) -> bool {
        let is_reused = self.started != 0 && start_time(self.id).is_some_and(|started| started != self.started);
        !is_reused && group_is_alive(self.id)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.id, self.started)
    }
}

#[cfg(target_os = "linux")]
fn start_time(process: u32) -> Option<u64> {
    Some(procfs::process::Process::new(process.try_into().ok()?).ok()?.stat().ok()?.starttime)
}

#[cfg(not(target_os = "linux"))]
fn start_time(_: u32) -> Option<u64> {
    None
}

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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::process::CommandExt;

    use super::*;

    #[test]
    fn a_later_group_with_the_same_id_is_not_the_noted_one() {
        let mut child = std::process::Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
        let group = Group::of_leader(child.id());
        let (is_alive, is_earlier_alive) = (group.is_alive(), Group { started: group.started - 1, ..group }.is_alive());
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!((is_alive, is_earlier_alive, group.is_alive()), (true, false, false));
        assert_eq!(Group::parse(&group.to_string()), Some(group));
    }
}
