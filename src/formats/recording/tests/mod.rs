//! Recordings that are whole, truncated and damaged.

mod hosts;

use std::fs;
use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

use super::v1::tests::demo_frames;
use super::*;
use crate::devices::demo::Scenario;
use crate::formats::json;
use crate::model::{Error, Frame};
use crate::os::output::Overwrite;
use crate::testing::Tree;

/// A file, each frame as JSON, and the file's length after each frame.
type Sample = (Vec<u8>, Vec<Vec<u8>>, Vec<usize>);

/// Three blocks of one GPU.
static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = Writer::open(&path, Opening::New(Overwrite::Never), |_| ()).unwrap();
    let written = demo_frames(Scenario::Faults, 131).split_off(1).into_iter().map(|frame| {
        let frame = Arc::new(Frame { agents: frame.agents[2..3].to_vec(), ..Frame::clone(&frame) });
        writer.push(&frame).unwrap();
        (json::frame(&frame), path.metadata().unwrap().len() as usize)
    });
    let (frames, lengths) = written.unzip();
    (fs::read(&path).unwrap(), frames, lengths)
});

fn opened(bytes: &[u8]) -> Result<Recording, Error> {
    let tree = Tree::new();
    tree.write("file", bytes);
    Recording::open(&tree.path().join("file"))
}

fn frames_of(recording: &Recording) -> Vec<Vec<u8>> {
    recording.frames_from(0).map(|frame| json::frame(&frame.unwrap().1)).collect()
}

#[test]
fn a_whole_file_gives_every_frame_and_event_and_can_be_entered_anywhere() {
    let (bytes, frames, _) = &*SAMPLE;
    let recording = opened(bytes).unwrap();
    assert!(frames_of(&recording) == *frames && recording.warnings.is_empty());
    let events = recording.frames_from(0).flatten().flat_map(|(_, frame)| frame.events);
    let indexed: u64 = recording.timeline.events().iter().map(|event| event.count).sum();
    assert_eq!(indexed, events.map(|event| event.count).sum::<u64>());
    for first in [59, 60, 129] {
        let (number, frame) = recording.frames_from(first).next().unwrap().unwrap();
        assert_eq!((number, recording.frame_at(frame.time)), (first, Some(first)));
        assert!(json::frame(&frame) == frames[first as usize]);
    }
}

#[test]
fn a_newer_version_and_another_kind_of_file_are_refused_by_name() {
    let mut header = b"rocount-top rec\n\x03\0\0\0".to_vec();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    let error = |bytes| opened(bytes).err().unwrap().to_string();
    assert!(error(&header).ends_with("version 3 is of a newer rocount-top"));
    assert!(error(b"{\"schema\": 1}").ends_with("not a recording of rocount-top"));
}

#[test]
fn events_that_cannot_be_decoded_are_warned_of_and_cost_no_frame() {
    let (bytes, frames, _) = &*SAMPLE;
    let kind = piece::Kind::Events;
    let version = piece::Version::OneHost;
    let header =
        piece::Header { version, kind, frames: 0, time: 0, length: 1, checksum: 0, previous: 0 };
    let recording = opened(&reseal(&[bytes, &header.to_bytes()[..], b"?"].concat())).unwrap();
    assert_eq!(recording.warnings, ["skipped damaged events at 1970-01-01 00:00:00.000"]);
    assert!(frames_of(&recording) == *frames);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn a_file_cut_anywhere_keeps_every_frame_that_was_written_before(cut: prop::sample::Index) {
        let (bytes, frames, lengths) = &*SAMPLE;
        let cut = cut.index(bytes.len());
        let kept = opened(&bytes[..cut]).map(|file| frames_of(&file)).unwrap_or_default();
        let whole = lengths.partition_point(|&end| end <= cut);
        prop_assert!(frames.starts_with(&kept) && (whole..=whole + 1).contains(&kept.len()));
    }

    #[test]
    fn damage_costs_only_the_blocks_that_it_is_in_and_is_warned_of(
        at: prop::sample::Index, removed in 0..40_usize, inserted in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let (bytes, frames, lengths) = &*SAMPLE;
        let at = 24 + at.index(bytes.len() - 64);
        let damaged = [&bytes[..at], &inserted, &bytes[at + removed..]].concat();
        prop_assume!(damaged != *bytes);
        let recording = opened(&damaged).unwrap();
        let kept = frames_of(&recording);
        let frame_at = |at| lengths.partition_point(|&end| end <= at);
        let after = (frame_at(at + removed) / 60 + 1) * 60;
        prop_assert!(kept.starts_with(&frames[..frame_at(at)]) && kept.ends_with(&frames[after.min(frames.len())..]));
        prop_assert!(kept.iter().all(|frame| frames.contains(frame)) && !recording.warnings.is_empty());
    }
}

#[test]
fn both_sides_of_a_step_of_the_clock_are_found() {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = Writer::open(&path, Opening::New(Overwrite::Never), |_| ()).unwrap();
    let at = |second| std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
    let window = std::time::Duration::from_secs(1);
    for second in (1000..1100).chain(950..1050) {
        writer.push(&Arc::new(Frame::new(at(second), window, "host".into(), Vec::new()))).unwrap();
    }
    let recording = Recording::open(&path).unwrap();
    let between = |from: &str, to: &str| {
        let [from, to] = [from, to].map(|text| TimeSpec::parse(text).ok());
        let ranges = recording.ranges_between(from, to);
        Vec::from_iter(ranges.into_iter().map(|range| (range.start, range.end)))
    };
    assert_eq!(between("00:16:50", "00:16:59"), [(10, 20), (160, 170)]);
    assert_eq!(between("00:16:00", "00:16:09"), [(110, 120)]);
    assert_eq!(between("00:18:00", ""), [(80, 100)]);
    assert_eq!(between("-10s", ""), [(189, 200)]);
    assert_eq!(between("90s", "110s"), [(90, 100), (100, 112)]);
    assert_eq!([960, 1010, 1100].map(|it| recording.frame_at(at(it))), [Some(110), Some(10), None]);
}
