//! Of copies that have diverged, only one extends the remote.

use romdb::ErrorKind;

use crate::common::Done;
use crate::site::Site;
use crate::{Machine, follower_of, noise};

fn race(site: &Site, pushers: &[Machine]) -> Vec<Done> {
    let children: Vec<_> = pushers.iter().map(|pusher| pusher.spawn(site, &["push"])).collect();
    children.into_iter().map(Done::wait).collect()
}

#[test]
fn eight_racing_pushers_from_forked_copies_leave_one_valid_history() {
    let (site, mut base) = (Site::new(), Machine::writer());
    for round in 0..3 {
        let mut pushers: Vec<_> = (0..8).map(|_| base.duplicate()).collect();
        for (seed, pusher) in (round * 8..).zip(&pushers) {
            pusher.save(&format!("round-{round}"), noise(seed, 500_000));
        }
        let (won, lost): (Vec<_>, Vec<_>) =
            race(&site, &pushers).into_iter().enumerate().partition(|(_, done)| done.code == Some(0));
        for (_, done) in lost {
            let error = done.exits(4).error();
            assert!(error["message"].as_str().unwrap().ends_with(&format!("fork at leaf {}", base.size())), "{error}");
        }
        assert_eq!(won.len(), 1);
        base = pushers.swap_remove(won[0].0);
        follower_of(&site).assert_mirrors(&base);
        assert_eq!(site.names("content").len() as u64, round + 1, "the losers leave no content behind");
    }
}

#[test]
fn racing_pushers_of_one_history_all_succeed() {
    let (site, writer) = (Site::new(), Machine::writer());
    let copy_after = |number: u64| {
        writer.save(&format!("m{}", number / 2), noise(number / 2, 500_000));
        writer.duplicate()
    };
    for done in race(&site, &(0..8).map(copy_after).collect::<Vec<_>>()) {
        done.exits(0);
    }
    follower_of(&site).assert_mirrors(&writer);
}

#[test]
fn the_fork_is_found_whichever_side_is_longer() {
    let (site, writer) = (Site::new(), Machine::writer());
    writer.push(&site);
    let mut forks = Vec::new();
    for number in 0..6 {
        forks.push((writer.size(), writer.duplicate()));
        writer.save(&format!("m{number}"), "ours");
        if number % 2 == 1 {
            writer.push(&site);
        }
    }
    let objects = site.objects();
    for (index, fork) in forks {
        for number in 0..3 {
            fork.save(&format!("other-{number}"), "theirs");
            for error in [fork.reader().push(&site.remote()).unwrap_err(), fork.pull(&site).unwrap_err()] {
                assert_eq!((error.kind(), error.code()), (ErrorKind::Diverged, "FORKED"));
                assert!(error.message().ends_with(&format!("fork at leaf {index}")), "{index}: {error}");
            }
        }
    }
    assert_eq!(site.objects(), objects);
}

#[test]
fn another_archive_with_the_same_name_and_key_is_refused() {
    let site = Site::new();
    Machine::writer().push(&site);
    assert!(Machine::writer().run(&site, &["push"]).exits(4).stderr.contains("holds another archive"));
}
