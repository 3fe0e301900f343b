//! The same for files of several hosts.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::*;

const HOSTS: [&str; 3] = ["a", "b", "c"];

/// A frame as JSON, and the bytes that writing it added to the file.
type Written = (Vec<u8>, Range<usize>);

/// A file, and the frames of each host. Each has a GPU of its own, and begins 20 frames after the
/// one before, so their blocks end in different places.
static SAMPLE: LazyLock<(Vec<u8>, [Vec<Written>; 3])> = LazyLock::new(|| {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = new_writer(&path);
    let mut written = [const { Vec::new() }; 3];
    let mut length = 0;
    for (second, frame) in demo_frames(Scenario::Faults, 131)[1..].iter().enumerate() {
        for (index, host) in HOSTS.into_iter().enumerate().filter(|(index, _)| second >= 20 * index)
        {
            let agents = frame.agents[index + 2..][..1].to_vec();
            let frame = Arc::new(Frame { host: host.into(), agents, ..Frame::clone(frame) });
            writer.push(&frame).unwrap();
            let start = std::mem::replace(&mut length, path.metadata().unwrap().len() as usize);
            written[index].push((json::frame(&frame), start..length));
        }
    }
    (fs::read(&path).unwrap(), written)
});

fn new_writer(path: &Path) -> Writer {
    let mut writer = Writer::open(path, Opening::New(Overwrite::Never), |_| ()).unwrap();
    writer.keep_hosts_apart().unwrap();
    writer
}

fn empty_frame(host: &str, second: u64) -> Arc<Frame> {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
    Arc::new(Frame::new(time, Duration::from_secs(1), host.into(), Vec::new()))
}

fn opened(bytes: &[u8]) -> Option<RecordingFile> {
    let tree = Tree::new();
    tree.write("file", bytes);
    RecordingFile::open(&tree.path().join("file")).ok()
}

fn frames_of_host(file: Option<&RecordingFile>, host: &str) -> Vec<Vec<u8>> {
    let mut hosts = file.iter().flat_map(|file| &file.hosts);
    hosts.find(|it| &*it.host == host).map(frames_of).unwrap_or_default()
}

fn as_json(written: &[Written]) -> Vec<Vec<u8>> {
    written.iter().map(|(frame, _)| frame.clone()).collect()
}

#[test]
fn each_host_gives_its_own_frames_and_events_even_without_the_files_header() {
    let (bytes, written) = &*SAMPLE;
    let headless = [&[0; 24], &bytes[24..]].concat();
    for (bytes, warnings) in [(bytes, &[][..]), (&headless, &["its header is damaged"])] {
        let file = opened(bytes).unwrap();
        assert_eq!(file.warnings(), warnings);
        assert_eq!(Vec::from_iter(file.hosts.iter().map(|it| &*it.host)), HOSTS);
        for (recording, written) in file.hosts.iter().zip(written) {
            assert!(frames_of(recording) == as_json(written));
            let events = recording.frames_from(0).flatten().flat_map(|(_, frame)| frame.events);
            let indexed: u64 = recording.timeline.events().iter().map(|event| event.count).sum();
            assert_eq!(indexed, events.map(|event| event.count).sum::<u64>());
        }
    }
}

#[test]
fn a_block_is_found_without_reading_the_pieces_of_other_hosts() {
    let tree = Tree::new();
    tree.write("file", &SAMPLE.0);
    let file = Arc::new(fs::File::open(tree.path().join("file")).unwrap());
    let hosts = index::Index::of(&file).unwrap().hosts;
    let linked = hosts.iter().flat_map(|host| &host.blocks).filter(|block| block.is_linked);
    assert_eq!(linked.count(), 3 + 2 + 2);
}

#[test]
fn a_time_from_the_start_or_the_end_is_the_same_moment_for_all_hosts() {
    let file = opened(&SAMPLE.0).unwrap();
    let between = |from: &str, to: &str| {
        let ranges = file.ranges_between(TimeSpec::parse(from).ok(), TimeSpec::parse(to).ok());
        Vec::from_iter(ranges.iter().map(|it| it.first().map(|range| (range.start, range.end))))
    };
    assert_eq!(between("10s", "29s"), [Some((10, 30)), Some((0, 10)), None]);
    assert_eq!(between("-1s", ""), [Some((128, 130)), Some((108, 110)), Some((88, 90))]);
}

#[test]
fn every_host_begins_anew_in_a_file_that_was_emptied() {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = new_writer(&path);
    for second in 0..10 {
        if second == 6 {
            fs::write(&path, "").unwrap();
        }
        HOSTS.iter().for_each(|host| writer.push(&empty_frame(host, second)).unwrap());
    }
    let file = RecordingFile::open(&path).unwrap();
    assert!(file.warnings().is_empty());
    assert_eq!(Vec::from_iter(file.hosts.iter().map(|it| frames_of(it).len())), [4, 4, 4]);
}

#[test]
fn a_host_past_the_limit_is_refused_and_the_others_are_kept() {
    let tree = Tree::new();
    let path = tree.path().join("file");
    let mut writer = new_writer(&path);
    (0..MAX_HOSTS).for_each(|host| writer.push(&empty_frame(&host.to_string(), 1)).unwrap());
    let error = writer.push(&empty_frame("more", 1)).unwrap_err();
    assert_eq!(error.to_string(), "a recording holds at most 1024 hosts");

    let file = opened(&[fs::read(&path).unwrap(), SAMPLE.0[24..].to_vec()].concat()).unwrap();
    assert_eq!(file.hosts.len(), MAX_HOSTS);
    assert_eq!(file.warnings(), ["skipped the hosts after the first 1024"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn a_cut_keeps_what_each_host_had_written_and_more_can_be_appended(cut: prop::sample::Index) {
        let (bytes, written) = &*SAMPLE;
        let cut = 24 + cut.index(bytes.len() - 24);
        let tree = Tree::new();
        tree.write("file", &bytes[..cut]);
        let path = tree.path().join("file");
        let mut writer = Writer::open(&path, Opening::Append, |_| ()).unwrap();
        let later = |host| [0, 1].map(|second| empty_frame(host, (1 << 32) + second));
        HOSTS.into_iter().flat_map(later).for_each(|frame| writer.push(&frame).unwrap());

        let file = RecordingFile::open(&path).ok();
        for (host, written) in HOSTS.into_iter().zip(written) {
            let mut kept = frames_of_host(file.as_ref(), host);
            let appended = kept.split_off(kept.len() - 2);
            prop_assert!(appended == later(host).map(|frame| json::frame(&frame)));
            let whole = written.partition_point(|(_, bytes)| bytes.end <= cut);
            prop_assert!(as_json(written).starts_with(&kept) && (whole..=whole + 1).contains(&kept.len()));
        }
    }

    #[test]
    fn damage_costs_only_the_blocks_of_the_hosts_that_it_hits_and_is_warned_of(
        at: prop::sample::Index, removed in 0..40_usize, inserted in prop::collection::vec(any::<u8>(), 1..40),
    ) {
        let (bytes, written) = &*SAMPLE;
        let at = 24 + at.index(bytes.len() - 64);
        let damaged = [&bytes[..at], &inserted, &bytes[at + removed..]].concat();
        prop_assume!(damaged != *bytes);
        let file = opened(&damaged).unwrap();
        prop_assert!(!file.warnings().is_empty());
        for (host, written) in HOSTS.into_iter().zip(written) {
            let kept = frames_of_host(Some(&file), host);
            let frames = as_json(written);
            let is_hit = |(_, bytes): &Written| bytes.start <= at + removed && at < bytes.end;
            let first_hit = written.iter().position(is_hit).unwrap_or(frames.len());
            let after = written.iter().rposition(is_hit).map_or(0, |last| (last / 60 + 1) * 60);
            prop_assert!(kept.starts_with(&frames[..first_hit]) && kept.ends_with(&frames[after.min(frames.len())..]));
            prop_assert!(kept.len() <= frames.len() && kept.iter().all(|frame| frames.contains(frame)));
        }
    }

    #[test]
    fn damage_behind_good_checksums_never_gives_a_host_the_name_of_another(at: prop::sample::Index, byte: u8) {
        let mut bytes = SAMPLE.0[..20_000].to_vec();
        *at.get_mut(&mut bytes) = byte;
        for recording in opened(&reseal(&bytes)).into_iter().flat_map(|file| file.hosts) {
            prop_assert!(recording.frames_from(0).flatten().all(|(_, it)| it.host == recording.host));
        }
    }
}
