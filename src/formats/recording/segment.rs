//! Finds times in a recording whose clock may have stepped back, so that some occur twice.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::{Recording, TimeSpec};

/// Frames between two backward steps of the clock. Most recordings have one.
pub struct Segment {
    pub frames: Range<u64>,
    pub start: SystemTime,
    pub end: SystemTime,
}

impl Segment {
    fn length(&self) -> Duration {
        self.end.duration_since(self.start).unwrap_or_default()
    }
}

/// The times of a whole file, which may be longer than those of one of its hosts.
pub struct Extent {
    /// The earliest and the latest time of any frame.
    pub span: (SystemTime, SystemTime),
    /// The times of the first frame and of the last. They differ from those if a clock stepped back.
    pub ends: (SystemTime, SystemTime),
}

/// Adds frames that end at `time` to the last segment, or to a new one if that is earlier.
pub fn extend(segments: &mut Vec<Segment>, frames: Range<u64>, time: SystemTime) {
    match segments.last_mut().filter(|last| last.end <= time) {
        Some(last) => {
            last.frames.end = frames.end;
            last.end = time;
        }
        None => segments.push(Segment { frames, start: time, end: time }),
    }
}

impl Recording {
    /// The earliest and the latest time of any frame.
    pub fn span(&self) -> (SystemTime, SystemTime) {
        let earliest = self.segments.iter().map(|segment| segment.start).min();
        let latest = self.segments.iter().map(|segment| segment.end).max();
        (earliest.unwrap_or(SystemTime::UNIX_EPOCH), latest.unwrap_or(SystemTime::UNIX_EPOCH))
    }

    /// The times of the first frame and of the last.
    pub(super) fn ends(&self) -> (SystemTime, SystemTime) {
        let first = self.segments.first().map_or(SystemTime::UNIX_EPOCH, |segment| segment.start);
        (first, self.segments.last().map_or(first, |segment| segment.end))
    }

    /// The number of the first frame at `time`, or else of the one that is soonest after it.
    pub fn frame_at(&self, time: SystemTime) -> Option<u64> {
        let not_over = self.segments.iter().filter(|segment| segment.end >= time);
        Some(self.first_in(not_over.min_by_key(|segment| segment.start.max(time))?, time))
    }

    /// Where a replay from `from` begins.
    pub fn first_frame_from(&self, from: TimeSpec) -> Option<u64> {
        let (earliest, latest) = self.span();
        match from {
            TimeSpec::At(..) | TimeSpec::TimeOfDay(..) => {
                self.frame_at(from.within(earliest, latest))
            }
            _ => self.ranges_between(Some(from), None).first().map(|range| range.start),
        }
    }

    /// The numbers of the frames between two times, both included. A time from the start or the
    /// end counts the time that has passed, whatever the clock did.
    pub fn ranges_between(&self, from: Option<TimeSpec>, to: Option<TimeSpec>) -> Vec<Range<u64>> {
        self.ranges_within(&Extent { span: self.span(), ends: self.ends() }, &from, &to)
    }

    /// The same, where the start and the end are those of `whole`.
    pub(super) fn ranges_within(
        &self,
        whole: &Extent,
        from: &Option<TimeSpec>,
        to: &Option<TimeSpec>,
    ) -> Vec<Range<u64>> {
        let (earliest, latest) = whole.span;
        let (own_first, own_last) = self.ends();
        let mut before = own_first.duration_since(whole.ends.0).unwrap_or_default();
        let outside = before + whole.ends.1.duration_since(own_last).unwrap_or_default();
        let total =
            self.segments.iter().map(Segment::length).fold(outside, Duration::saturating_add);
        let mut ranges = Vec::new();
        for segment in &self.segments {
            // When the recording began, by this segment's clock.
            let start = segment.start.checked_sub(before).unwrap_or(segment.start);
            let resolve = |time: &TimeSpec| match time {
                TimeSpec::At(..) | TimeSpec::TimeOfDay(..) => time.within(earliest, latest),
                _ => time.within(start, start.checked_add(total).unwrap_or(latest)),
            };
            let first = from
                .as_ref()
                .map_or(segment.frames.start, |from| self.first_in(segment, resolve(from)));
            // Times are shown to the millisecond, so `to` includes the whole of its millisecond.
            let after = to.as_ref().map(|to| resolve(to) + Duration::from_millis(1));
            let end = after.map_or(segment.frames.end, |after| self.first_in(segment, after));
            ranges.extend((first < end).then_some(first..end));
            before = before.saturating_add(segment.length());
        }
        ranges
    }

    /// The first frame of `segment` at or after `time`, or else its end.
    fn first_in(&self, segment: &Segment, time: SystemTime) -> u64 {
        if time <= segment.start {
            return segment.frames.start;
        }
        let found = (time <= segment.end).then(|| self.search(segment.frames.clone(), time));
        found.flatten().unwrap_or(segment.frames.end)
    }
}
