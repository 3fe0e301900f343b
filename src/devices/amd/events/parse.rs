//! The lines of KFD's stream. They are bytes: a line may hold a NUL, and a read may end anywhere.

use crate::model::display::{printable, quantity};
use crate::model::{Event, EventKind, Unit};

/// The driver's own limit is 96.
const MAX_LINE_BYTES: usize = 256;
const PAGE_BYTES: f64 = 4096.0;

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

/// Cuts a stream into lines, and makes an event of each.
#[derive(Default)]
pub struct EventLines {
    partial: Vec<u8>,
}

impl EventLines {
    pub fn feed(&mut self, bytes: &[u8], mut deliver: impl FnMut(Event)) {
        for &byte in bytes {
            match byte {
                b'\n' => {
                    let line = String::from_utf8_lossy(&self.partial);
                    if !line.trim().is_empty() {
                        deliver(parse_line(line.trim()));
                    }
                    self.partial.clear();
                }
                0 => {}
                _ if self.partial.len() < MAX_LINE_BYTES => self.partial.push(byte),
                _ => {}
            }
        }
    }
}

/// A line that is not understood is kept as it is.
fn parse_line(line: &str) -> Event {
    let (id, payload) = first_word(line);
    let known = hex(id).and_then(|id| parse_payload(id, payload.trim()));
    known.unwrap_or_else(|| event(EventKind::Driver, None, &format!("unknown event: {line}")))
}

fn event(kind: EventKind, pid: Option<u32>, message: &str) -> Event {
    Event { pid, ..Event::new(None, kind, printable(message).into()) }
}

/// `id` is a value of KFD's `enum kfd_smi_event`.
fn parse_payload(id: u64, payload: &str) -> Option<Event> {
    use EventKind::{ProcessEnd, ProcessStart, ResetBegin, ResetEnd, VmFault};
    match id {
        1 => process_event(VmFault, payload.split_once(':')?, "touched unmapped GPU memory"),
        2 => throttle_event(payload),
        3 => reset_event(ResetBegin, payload, "began"),
        4 => reset_event(ResetEnd, payload, "ended"),
        5..=11 => memory_event(id, payload),
        12 => process_event(ProcessStart, first_word(payload), "opened the compute driver"),
        13 => process_event(ProcessEnd, first_word(payload), "left the compute driver"),
        _ => None,
    }
}

fn process_event(kind: EventKind, (pid, name): (&str, &str), what: &str) -> Option<Event> {
    let pid = u32::try_from(hex(pid)?).ok()?;
    Some(event(kind, Some(pid), format!("{} ({pid}) {what}", name.trim()).trim_start()))
}

fn throttle_event(payload: &str) -> Option<Event> {
    let (flags, count) = payload.split_once(':')?;
    let flags = hex(flags)?;
    let classes = THROTTLE_CLASSES.iter().filter(|(mask, _)| flags & mask != 0);
    let causes: String = classes.map(|(_, class)| format!(", {class}")).collect();
    let message =
        format!("the firmware throttled: interrupt {}, flags {flags:#x}{causes}", hex(count)?);
    Some(event(EventKind::ThermalThrottle, None, &message))
}

fn reset_event(kind: EventKind, payload: &str, what: &str) -> Option<Event> {
    let (number, cause) = first_word(payload);
    let colon = if cause.is_empty() { "" } else { ": " };
    Some(event(kind, None, &format!("reset {} {what}{colon}{cause}", hex(number)?)))
}

/// These begin with a time and a pid.
fn memory_event(id: u64, payload: &str) -> Option<Event> {
    use EventKind::{Migration, PageFault, QueueEviction, QueueRestore, Unmap};
    let (time, rest) = first_word(payload);
    time.parse::<i64>().ok()?;
    let mut fields = rest.split_whitespace();
    let pid = fields.next()?.strip_prefix('-')?.parse().ok()?;
    let (kind, what) = match (id, Vec::from_iter(fields).as_slice()) {
        (5, [range, route, _, why]) => {
            (Migration, format!("began to move {}", migration(range, route, why)?))
        }
        (6, [range, route, why, rest @ ..]) => {
            let migration = migration(range, route, why)?;
            // Older drivers give no error code.
            match rest.first().unwrap_or(&"0").parse::<i64>().ok()? {
                0 => (Migration, format!("moved {migration}")),
                error => (Migration, format!("failed to move {migration}: error {error}")),
            }
        }
        (7 | 8, [page, how]) => {
            let what = match *how {
                "R" => "a read faulted",
                "W" => "a write faulted",
                "M" => "a fault was served by migration",
                "U" => "a fault was served by mapping",
                _ => return None,
            };
            (PageFault, format!("{what} at {:#x}", address(page)?.0))
        }
        (9, [gpu, why]) if hex(gpu).is_some() => {
            (QueueEviction, format!("queues evicted for {}", cause(why, &EVICTION_CAUSES)?))
        }
        (10, [gpu, "R"]) if hex(gpu).is_some() => {
            (QueueRestore, "the restore of queues was put off".into())
        }
        (10, [gpu, ..]) if hex(gpu).is_some() => (QueueRestore, "queues restored".into()),
        (11, [range, _, why]) => {
            (Unmap, format!("unmapped {} for {}", pages(range)?, cause(why, &UNMAP_CAUSES)?))
        }
        _ => return None,
    };
    Some(event(kind, Some(pid), &format!("pid {pid}: {what}")))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

/// Reads `@PAGE(NUMBER)`, and gives the address in bytes.
fn address(field: &str) -> Option<(u128, u64)> {
    let (page, number) = field.strip_prefix('@')?.strip_suffix(')')?.split_once('(')?;
    Some((u128::from(hex(page)?) << 12, hex(number)?))
}

fn pages(field: &str) -> Option<String> {
    let (start, count) = address(field)?;
    Some(format!("{} at {start:#x}", quantity(count as f64 * PAGE_BYTES, Unit::Bytes)))
}

fn migration(range: &str, route: &str, why: &str) -> Option<String> {
    let (from, to) = route.split_once("->")?;
    let direction = match (hex(from)?, hex(to)?) {
        (0, _) => "to the GPU",
        (_, 0) => "to system memory",
        _ => "between GPUs",
    };
    Some(format!("{} {direction} for {}", pages(range)?, cause(why, &MIGRATION_CAUSES)?))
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
        // A driver may write a NUL before the newline.
        ("a 921 -4101 3c7d \0", "queue_restore", "pid 4101: queues restored"),
        ("2f something new", "driver", "unknown event: 2f something new"),
        ("9 916 -4101", "driver", "unknown event: 9 916 -4101"),
        ("é", "driver", "unknown event: é"),
    ];

    fn events<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<(&'static str, String)> {
        let mut lines = EventLines::default();
        let mut events = Vec::new();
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
        fn a_damaged_line_is_still_one_printable_event(index in 0..STREAM.len(), at: usize, byte in 11..=255_u8) {
            let mut line = STREAM[index].0.as_bytes().to_vec();
            line.insert(at % line.len(), byte);
            let found = events([&line[..], b"\n"]);
            prop_assert!(found.len() == 1 && !found[0].1.contains(char::is_control));
        }
    }
}
