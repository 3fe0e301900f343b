//! The lines of KFD's stream. They are bytes: a line may hold a NUL, and a read may end anywhere.

use crate::model::display::{printable, quantity};
use crate::model::{Event, EventKind, Unit};

/// The driver's own limit is 96.
const MAX_LINE: usize = 256;
const PAGE: f64 = 4096.0;

const MIGRATION_CAUSES: [&str; 4] = ["a prefetch", "a GPU fault", "a CPU fault", "memory eviction"];
const EVICTION_CAUSES: [&str; 6] = [
    "a shared-memory migration",
    "a user-pointer move",
    "a buffer move",
    "suspend",
    "a checkpoint",
    "a restore",
];
const UNMAP_CAUSES: [&str; 3] = ["an MMU notifier", "a migration", "a CPU unmap"];
const THROTTLE_CLASSES: [(u64, &str); 3] =
    [(0xff, "power"), (0xff << 16, "current"), (0xffff << 32, "temperature")];

/// Cuts a stream into lines.
#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn feed(&mut self, bytes: &[u8], mut deliver: impl FnMut(Event)) {
        for &byte in bytes {
            match byte {
                b'\n' => {
                    let line = String::from_utf8_lossy(&self.partial);
                    Some(line.trim())
                        .filter(|line| !line.is_empty())
                        .map(event)
                        .into_iter()
                        .for_each(&mut deliver);
                    self.partial.clear();
                }
                0 => {}
                _ if self.partial.len() < MAX_LINE => self.partial.push(byte),
                _ => {}
            }
        }
    }
}

/// A line that is not understood is kept as it is.
fn event(line: &str) -> Event {
    let (id, payload) = line.split_once(' ').unwrap_or((line, ""));
    let known = hex(id).and_then(|id| understand(id, payload.trim()));
    let (kind, pid, message) =
        known.unwrap_or((EventKind::Driver, None, format!("unknown event: {line}")));
    Event { pid, ..Event::new(None, kind, printable(&message).into()) }
}

fn understand(id: u64, payload: &str) -> Option<(EventKind, Option<u32>, String)> {
    let named = |(pid, name): (&str, &str), kind, what: &str| {
        let pid = u32::try_from(hex(pid)?).ok()?;
        Some((kind, Some(pid), format!("{} ({pid}) {what}", name.trim()).trim_start().into()))
    };
    let words = payload.split_once(' ').unwrap_or((payload, ""));
    match id {
        1 => named(payload.split_once(':')?, EventKind::VmFault, "touched unmapped GPU memory"),
        2 => {
            let (bits, count) = payload.split_once(':').and_then(|(b, n)| hex(b).zip(hex(n)))?;
            let classes = THROTTLE_CLASSES.iter().filter(|(mask, _)| bits & mask != 0);
            let causes: String = classes.map(|(_, class)| format!(", {class}")).collect();
            let message =
                format!("the firmware throttled: interrupt {count}, flags {bits:#x}{causes}");
            Some((EventKind::ThermalThrottle, None, message))
        }
        3 | 4 => {
            let (kind, what) = if id == 3 {
                (EventKind::ResetBegin, "began")
            } else {
                (EventKind::ResetEnd, "ended")
            };
            let colon = if words.1.is_empty() { "" } else { ": " };
            Some((kind, None, format!("reset {} {what}{colon}{}", hex(words.0)?, words.1)))
        }
        5..=11 => {
            words.0.parse::<i64>().ok()?;
            let mut fields = words.1.split_whitespace();
            let pid = fields.next()?.strip_prefix('-')?.parse().ok()?;
            let (kind, message) = of_memory(id, &Vec::from_iter(fields))?;
            Some((kind, Some(pid), format!("pid {pid}: {message}")))
        }
        12 => named(words, EventKind::ProcessStart, "opened the compute driver"),
        13 => named(words, EventKind::ProcessEnd, "left the compute driver"),
        _ => None,
    }
}

/// The events that begin with a time and a pid, given the fields after those.
fn of_memory(id: u64, fields: &[&str]) -> Option<(EventKind, String)> {
    Some(match (id, fields) {
        (5, [range, route, _, why]) => {
            let cause = cause(why, &MIGRATION_CAUSES)?;
            (
                EventKind::Migration,
                format!("began to move {} {} for {cause}", pages(range)?, way(route)?),
            )
        }
        (6, [range, route, why, error @ ..]) => {
            let (what, cause) =
                (format!("{} {}", pages(range)?, way(route)?), cause(why, &MIGRATION_CAUSES)?);
            match error.first().map_or(Some(0), |error| error.parse::<i64>().ok())? {
                0 => (EventKind::Migration, format!("moved {what} for {cause}")),
                error => (
                    EventKind::Migration,
                    format!("failed to move {what} for {cause}: error {error}"),
                ),
            }
        }
        (7 | 8, [place, how]) => {
            let what = match *how {
                "R" => "a read faulted",
                "W" => "a write faulted",
                "M" => "a fault was served by migration",
                "U" => "a fault was served by mapping",
                _ => return None,
            };
            (EventKind::PageFault, format!("{what} at {:#x}", address(place)?.0))
        }
        (9, [gpu, why]) => {
            hex(gpu)?;
            (
                EventKind::QueueEviction,
                format!("queues evicted for {}", cause(why, &EVICTION_CAUSES)?),
            )
        }
        (10, [gpu, how @ ..]) => {
            hex(gpu)?;
            let what =
                if how == ["R"] { "the restore of queues was put off" } else { "queues restored" };
            (EventKind::QueueRestore, what.into())
        }
        (11, [range, _, why]) => (
            EventKind::Unmap,
            format!("unmapped {} for {}", pages(range)?, cause(why, &UNMAP_CAUSES)?),
        ),
        _ => return None,
    })
}

/// Reads `@PAGE(NUMBER)`, and gives the address in bytes.
fn address(field: &str) -> Option<(u128, u64)> {
    let (page, number) = field.strip_prefix('@')?.strip_suffix(')')?.split_once('(')?;
    Some((u128::from(hex(page)?) << 12, hex(number)?))
}

fn pages(field: &str) -> Option<String> {
    let (start, count) = address(field)?;
    Some(format!("{} at {start:#x}", quantity(count as f64 * PAGE, Unit::Bytes)))
}

fn way(route: &str) -> Option<&'static str> {
    let (from, to) = route.split_once("->")?;
    Some(match (hex(from)?, hex(to)?) {
        (0, _) => "to the GPU",
        (_, 0) => "to system memory",
        _ => "between GPUs",
    })
}

fn cause(number: &str, causes: &[&str]) -> Option<String> {
    let number: usize = number.parse().ok()?;
    Some(causes.get(number).map_or_else(|| format!("cause {number}"), |&cause| cause.into()))
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Every format, then the short forms of older drivers, then what cannot be understood.
    #[rustfmt::skip]
    const STREAM: [(&str, &str, &str); 20] = [
        ("1 1005:python 3", "vm_fault", "python 3 (4101) touched unmapped GPU memory"),
        ("2 1000000001:1a", "thermal_throttle", "the firmware throttled: interrupt 26, flags 0x1000000001, power, temperature"),
        ("3 2 job hang", "reset_begin", "reset 2 began: job hang"),
        ("4 2 ", "reset_end", "reset 2 ended"),
        ("5 912 -4101 @7f00(200) 0->3c7d 0:3c7d 1", "migration", "pid 4101: began to move 2.00 MiB at 0x7f00000 to the GPU for a GPU fault"),
        ("6 913 -4101 @7f00(200) 3c7d->0 2 -12", "migration", "pid 4101: failed to move 2.00 MiB at 0x7f00000 to system memory for a CPU fault: error -12"),
        ("7 914 -4101 @7f01(3c7d) W", "page_fault", "pid 4101: a write faulted at 0x7f01000"),
        ("8 915 -4101 @7f01(3c7d) M", "page_fault", "pid 4101: a fault was served by migration at 0x7f01000"),
        ("9 916 -4101 3c7d 2", "queue_eviction", "pid 4101: queues evicted for a buffer move"),
        ("a 917 -4101 3c7d R", "queue_restore", "pid 4101: the restore of queues was put off"),
        ("a 918 -4101 3c7d 0", "queue_restore", "pid 4101: queues restored"),
        ("b 919 -4101 @7f00(1) 3c7d 7", "unmap", "pid 4101: unmapped 4.00 KiB at 0x7f00000 for cause 7"),
        ("c 1005 my \x1b[2Jjob", "process_start", "my ?[2Jjob (4101) opened the compute driver"),
        ("d 1005 job", "process_end", "job (4101) left the compute driver"),
        ("6 913 -4101 @7f00(1) 1->2 0", "migration", "pid 4101: moved 4.00 KiB at 0x7f00000 between GPUs for a prefetch"),
        ("a 920 -4101 3c7d", "queue_restore", "pid 4101: queues restored"),
        // Field case 23.
        ("a 921 -4101 3c7d \0", "queue_restore", "pid 4101: queues restored"),
        ("2f something new", "driver", "unknown event: 2f something new"),
        ("9 916 -4101", "driver", "unknown event: 9 916 -4101"),
        ("é", "driver", "unknown event: é"),
    ];

    fn events<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<(&'static str, String)> {
        let (mut lines, mut events) = (Lines::default(), Vec::new());
        for read in reads {
            lines.feed(read, |event| events.push((event.kind.name(), event.message)));
        }
        events
    }

    #[test]
    fn every_format_parses_however_the_stream_is_split() {
        let stream = STREAM.map(|(line, ..)| format!("{line}\n")).concat().into_bytes();
        let expected = STREAM.map(|(_, kind, message)| (kind, message.to_owned()));
        assert_eq!(events(stream.chunks(1)), expected);
        for cut in 0..=stream.len() {
            assert_eq!(events([&stream[..cut], &stream[cut..]]), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_damaged_line_is_still_one_printable_event(nth in 0..STREAM.len(), at: usize, byte in 11..=255_u8) {
            let mut line = STREAM[nth].0.as_bytes().to_vec();
            line.insert(at % line.len(), byte);
            let found = events([&line[..], b"\n"]);
            prop_assert!(found.len() == 1 && !found[0].1.contains(char::is_control));
        }
    }
}
