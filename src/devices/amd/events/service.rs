//! The worker's side: keeps the driver's small queues empty, and merges floods of events.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

use super::ffi;
use super::parse::EventLines;
use crate::devices::amd::check_device_file;
use crate::model::{DriverScope, Event, Gap, GapKind};
use crate::sampler::worker::{Protocol, Reply, ReplyTo, Service, Target};

const ALL_PROCESSES: u64 = 1 << 63;
/// Migrations and page faults get a queue of their own, so that they cannot crowd out a reset.
const FLOODING_EVENTS: u64 = 0xf << 4;
const MIN_KFD_VERSION: [u32; 2] = [1, 3];
/// Distinct events that are held between two requests.
const MAX_PENDING_EVENTS: usize = 64;
/// A flood becomes one event in each such period.
const FLOOD_PERIOD: Duration = Duration::from_secs(1);
/// Bounds the time that a flood takes from the job's cores.
const MIN_READ_PERIOD: Duration = Duration::from_millis(1);

/// Asks for one GPU's events since the last such request. The first one opens its queues.
#[derive(Serialize, Deserialize)]
pub struct TakeEvents {
    pub gpu_id: u32,
    pub reply: ReplyTo<Vec<Event>>,
}

impl Protocol for TakeEvents {}

struct EventStream {
    kfd: File,
    by_gpu_id: HashMap<u32, Arc<Mutex<Pending>>>,
    has_reported_scope: bool,
}

#[derive(Default)]
struct Pending {
    events: Vec<Event>,
    is_closed: bool,
}

/// The argument is the path of KFD's device file.
pub fn load(arguments: &[String]) -> Result<impl Service + use<>, Gap> {
    let path = Path::new(arguments.first().ok_or(GapKind::Error)?);
    check_device_file(path)?;
    let kfd = OpenOptions::new().read(true).write(true).open(path).map_err(refused)?;
    if ffi::version(&kfd).map_err(refused)? < MIN_KFD_VERSION {
        return Err(GapKind::Unsupported.because("this driver has no event stream"));
    }
    Ok(EventStream { kfd, by_gpu_id: HashMap::new(), has_reported_scope: false })
}

fn refused(error: io::Error) -> Gap {
    GapKind::Error.because(format!("KFD refused: {error}"))
}

impl Service for EventStream {
    type Request = TakeEvents;

    fn library(&self) -> String {
        "KFD".into()
    }

    fn handle(&mut self, _: Target, request: TakeEvents) -> Reply {
        request.reply.with(self.take(request.gpu_id))
    }
}

impl EventStream {
    fn take(&mut self, gpu_id: u32) -> Result<Vec<Event>, Gap> {
        if !self.by_gpu_id.contains_key(&gpu_id) {
            self.by_gpu_id.insert(gpu_id, self.listen(gpu_id).map_err(refused)?);
        }
        let shared = self.by_gpu_id[&gpu_id].clone();
        let mut pending = shared.lock();
        let mut events = pending.take(SystemTime::now());
        if pending.is_closed && events.is_empty() {
            self.by_gpu_id.remove(&gpu_id);
            return Err(GapKind::Error.because("the driver closed the stream"));
        }
        if !self.has_reported_scope {
            self.has_reported_scope = true;
            events.insert(0, Event::listening(scope()));
        }
        Ok(events)
    }

    fn listen(&self, gpu_id: u32) -> io::Result<Arc<Mutex<Pending>>> {
        let open = |mask: u64| -> io::Result<File> {
            let mut queue = ffi::open_queue(&self.kfd, gpu_id)?;
            queue.write_all(&(mask | ALL_PROCESSES).to_le_bytes())?;
            Ok(queue)
        };
        let queues = [open(!FLOODING_EVENTS)?, open(FLOODING_EVENTS)?];
        let pending = Arc::new(Mutex::new(Pending::default()));
        let shared = pending.clone();
        thread::Builder::new().spawn(move || {
            let _ = drain(&queues, &shared);
            shared.lock().is_closed = true;
        })?;
        Ok(pending)
    }
}

fn scope() -> DriverScope {
    match capabilities(None) {
        Ok(sets) if sets.effective.contains(CapabilitySet::SYS_ADMIN) => DriverScope::AllProcesses,
        _ => DriverScope::DeviceOnly,
    }
}

/// Returns once a queue closes or fails.
fn drain(queues: &[File; 2], pending: &Mutex<Pending>) -> io::Result<()> {
    let mut lines = [EventLines::default(), EventLines::default()];
    let mut buffer = [0; 8192];
    loop {
        let mut watched = queues.each_ref().map(|queue| PollFd::new(queue, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        for ((mut queue, lines), watched) in queues.iter().zip(&mut lines).zip(&watched) {
            if watched.revents().is_empty() {
                continue;
            }
            let length = match queue.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => continue,
                other => other?,
            };
            let mut pending = pending.lock();
            let time = SystemTime::now();
            lines.feed(&buffer[..length], |event| pending.add(Event { time, ..event }));
        }
        thread::sleep(MIN_READ_PERIOD);
    }
}

impl Pending {
    fn add(&mut self, event: Event) {
        let is_full = self.events.len() >= MAX_PENDING_EVENTS;
        let mut same_kind = self.events.iter_mut().filter(|held| held.kind == event.kind);
        match same_kind.rfind(|held| is_full || (event.kind.can_flood() && held.pid == event.pid)) {
            Some(held) => {
                held.count += 1;
                held.pid = held.pid.filter(|_| held.pid == event.pid);
            }
            None => self.events.push(event),
        }
    }

    /// Leaves the floods that may still grow.
    fn take(&mut self, now: SystemTime) -> Vec<Event> {
        let may_grow = |event: &Event| {
            event.kind.can_flood()
                && now.duration_since(event.time).is_ok_and(|age| age < FLOOD_PERIOD)
        };
        self.events.extract_if(.., |event| self.is_closed || !may_grow(event)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EventKind;

    #[test]
    fn a_flood_is_one_event_a_second_and_crowds_out_nothing() {
        let mut pending = Pending::default();
        let time = SystemTime::now();
        let event = |kind, pid| Event { time, pid, ..Event::new(None, kind, String::new()) };
        for n in 0..10_000 {
            pending.add(event(EventKind::PageFault, Some(n % 500)));
        }
        pending.add(event(EventKind::ResetBegin, None));
        assert_eq!(pending.take(time), [event(EventKind::ResetBegin, None)]);
        let flood = pending.take(time + FLOOD_PERIOD);
        assert_eq!(flood.len(), MAX_PENDING_EVENTS);
        assert_eq!(flood.iter().map(|event| event.count).sum::<u64>(), 10_000);
    }
}
