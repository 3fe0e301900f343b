//! The worker's side: keeps the driver's small queues empty, and sums up what comes.

use std::collections::HashMap;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::thread::{CapabilitySet, capabilities};

use super::ffi;
use super::parse::Lines;
use crate::devices::amd::check_device_file;
use crate::model::{DriverScope, Event, EventKind, Gap, GapKind};
use crate::sampler::worker::{About, Target, Vendor};

const ALL_PROCESSES: u64 = 1 << 63;
/// Migrations and page faults get a queue of their own, so that they cannot crowd out a reset.
const FLOODING: u64 = 0xf << 4;
const FIRST_VERSION: [u32; 2] = [1, 3];
/// Distinct events that are held between two calls.
const MAX_HELD: usize = 64;
/// A flood is handed over as one event in this time.
const FLOOD_WINDOW: Duration = Duration::from_secs(1);
/// Bounds the time that a flood takes from the job's cores.
const PAUSE: Duration = Duration::from_millis(1);

struct Stream {
    kfd: File,
    tallies: HashMap<u32, Arc<Mutex<Tally>>>,
    has_stated_scope: bool,
}

#[derive(Default)]
struct Tally {
    events: Vec<Event>,
    has_ended: bool,
}

pub fn load(arguments: &[String]) -> Result<Box<dyn Vendor>, Gap> {
    let path = Path::new(arguments.first().ok_or(GapKind::Error)?);
    check_device_file(path)?;
    let kfd = OpenOptions::new().read(true).write(true).open(path).map_err(failure)?;
    if ffi::version(&kfd).map_err(failure)? < FIRST_VERSION {
        return Err(GapKind::Unsupported.because("this driver has no event stream"));
    }
    Ok(Box::new(Stream { kfd, tallies: HashMap::new(), has_stated_scope: false }))
}

fn failure(error: io::Error) -> Gap {
    GapKind::Error.because(format!("KFD refused: {error}"))
}

impl Stream {
    fn listen(&self, gpu_id: u32) -> io::Result<Arc<Mutex<Tally>>> {
        let queue = |mask: u64| {
            let mut queue = ffi::open_queue(&self.kfd, gpu_id)?;
            queue.write_all(&(mask | ALL_PROCESSES).to_le_bytes()).map(|()| queue)
        };
        let (queues, tally) =
            ([queue(!FLOODING)?, queue(FLOODING)?], Arc::<Mutex<Tally>>::default());
        let shared = tally.clone();
        thread::Builder::new().spawn(move || {
            let _ = drain(&queues, &shared);
            shared.lock().unwrap_or_else(PoisonError::into_inner).has_ended = true;
        })?;
        Ok(tally)
    }
}

impl Vendor for Stream {
    fn about(&mut self, _: Target) -> About {
        About { library: "KFD".into(), log_id: None }
    }

    fn events(&mut self, gpu_id: u32) -> Result<Vec<Event>, Gap> {
        if !self.tallies.contains_key(&gpu_id) {
            self.tallies.insert(gpu_id, self.listen(gpu_id).map_err(failure)?);
        }
        let shared = self.tallies[&gpu_id].clone();
        let mut tally = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut events = tally.take(SystemTime::now());
        if tally.has_ended && events.is_empty() {
            self.tallies.remove(&gpu_id);
            return Err(GapKind::Error.because("the driver closed the stream"));
        }
        if !std::mem::replace(&mut self.has_stated_scope, true) {
            events.insert(0, Event::listening(scope()));
        }
        Ok(events)
    }
}

fn scope() -> DriverScope {
    let is_admin =
        capabilities(None).is_ok_and(|own| own.effective.contains(CapabilitySet::SYS_ADMIN));
    if is_admin { DriverScope::AllProcesses } else { DriverScope::DeviceOnly }
}

/// Returns once a queue fails.
fn drain(queues: &[File; 2], tally: &Mutex<Tally>) -> io::Result<()> {
    let (mut lines, mut buffer) = ([Lines::default(), Lines::default()], [0; 8192]);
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
            let (mut tally, time) =
                (tally.lock().unwrap_or_else(PoisonError::into_inner), SystemTime::now());
            lines.feed(&buffer[..length], |event| tally.add(Event { time, ..event }));
        }
        thread::sleep(PAUSE);
    }
}

impl Tally {
    fn add(&mut self, event: Event) {
        let is_full = self.events.len() >= MAX_HELD;
        let mut alike = self.events.iter_mut().filter(|held| held.kind == event.kind);
        match alike.rfind(|held| is_full || (event.kind.can_flood() && held.pid == event.pid)) {
            Some(held) => {
                held.count += 1;
                held.pid = held.pid.filter(|_| held.pid == event.pid);
            }
            None => self.events.push(event),
        }
    }

    fn take(&mut self, now: SystemTime) -> Vec<Event> {
        let is_growing = |event: &Event| {
            event.kind.can_flood()
                && now.duration_since(event.time).is_ok_and(|age| age < FLOOD_WINDOW)
        };
        self.events.extract_if(.., |event| self.has_ended || !is_growing(event)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_one_event_a_second_and_crowds_out_nothing() {
        let (mut tally, time) = (Tally::default(), SystemTime::now());
        let event = |kind, pid| Event { time, pid, ..Event::new(None, kind, String::new()) };
        (0..10_000).for_each(|n| tally.add(event(EventKind::PageFault, Some(n % 500))));
        tally.add(event(EventKind::ResetBegin, None));
        assert_eq!(tally.take(time), [event(EventKind::ResetBegin, None)]);
        let flood = tally.take(time + FLOOD_WINDOW);
        assert_eq!((flood.len(), flood.iter().map(|e| e.count).sum()), (MAX_HELD, 10_000_u64));
    }
}
