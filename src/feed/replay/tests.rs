//! A replay of hosts that begin, end and sample at different times.

use std::collections::BTreeMap;

use super::*;
use crate::feed::deliver_to;
use crate::formats::recording::{Opening, Writer};
use crate::model::since_epoch;
use crate::os::output::Overwrite;
use crate::testing::Tree;

fn at(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

/// What the view has after the commands: each host's time in milliseconds unless it is shown as
/// lost, and the host and length of the last history.
fn shown_after(commands: &[Command]) -> (Vec<Option<u64>>, (String, usize)) {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = Writer::open(&path, Opening::New(Overwrite::Never), |_| ()).unwrap();
    writer.keep_hosts_apart().unwrap();
    for (host, seconds, phase) in [("a", 10..20, 0), ("b", 15..100, 400), ("c", 200..210, 0)] {
        for time in seconds.map(|second| at(1000 * second + phase)) {
            let frame = Frame::new(time, Duration::from_secs(1), host.into(), Vec::new());
            writer.push(&Arc::new(frame)).unwrap();
        }
    }
    let (sender, updates) = mpsc::sync_channel(1000);
    let file = RecordingFile::open(&path).unwrap();
    let mut player = HostsPlayer::new(file, 30, deliver_to(sender, |update| update));
    for command in commands {
        assert!(player.handle([command.clone()].into_iter()).is_ok());
    }
    let mut times = BTreeMap::new();
    let mut history = (String::new(), 0);
    for update in updates.try_iter() {
        match update {
            Update::Frame(frame) => {
                times.insert(frame.host, Some(since_epoch(frame.time).as_millis() as u64));
            }
            Update::Lost(frame, _) => {
                times.insert(frame.host, None);
            }
            Update::Past(past) => {
                history = (past.shown().unwrap().host.to_string(), past.store().frames_held());
            }
            _ => {}
        }
    }
    (times.into_values().collect(), history)
}

fn seek(millis: u64) -> Command {
    Command::Replay(Control::Seek(at(millis)))
}

fn step(by: i64) -> Command {
    Command::Replay(Control::Step(by))
}

#[test]
fn each_host_shows_the_frame_that_covers_the_time_or_no_values() {
    let times = |commands: &[Command]| shown_after(commands).0;
    assert_eq!(times(&[seek(12_000)]), [Some(12_000), None, None]);
    assert_eq!(times(&[seek(17_000)]), [Some(17_000), Some(17_400), None]);
    assert_eq!(times(&[seek(17_000), step(1)]), [Some(18_000), Some(18_400), None]);
    assert_eq!(times(&[seek(17_000), step(-4)]), [Some(13_000), None, None]);
    assert_eq!(times(&[seek(19_000), step(1), step(1)]), [None, Some(21_400), None]);
    assert_eq!(times(&[seek(50_000), step(-1)]), [None, Some(49_400), None]);
    assert_eq!(times(&[seek(17_000), step(-900)]), [Some(10_000), None, None]);
    assert_eq!(times(&[seek(17_000), step(900), step(1)]), [None, None, Some(209_000)]);
}

#[test]
fn a_time_in_which_no_host_was_recorded_is_crossed_both_ways() {
    let times = |commands: &[Command]| shown_after(commands).0;
    assert_eq!(times(&[seek(150_000)]), [None, None, Some(200_000)]);
    assert_eq!(times(&[seek(99_400), step(1)]), [None, None, Some(200_000)]);
    assert_eq!(times(&[seek(200_000), step(-1)]), [None, Some(99_400), None]);
}

#[test]
fn the_host_in_focus_gets_its_history() {
    assert_eq!(shown_after(&[seek(17_000)]).1, ("a".into(), 8));
    assert_eq!(shown_after(&[seek(90_000), Command::Focus("b".into())]).1, ("b".into(), 30));
}
