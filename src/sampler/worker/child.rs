//! The child's side: answer calls until the parent goes, then stop everything.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{env, io, thread};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, Signal, getpid, kill_process, setrlimit};

use super::process::{VERSION, VERSION_VARIABLE};
use super::protocol::{About, Answer, Call, Definition, Reply, Target, receive, send};
use crate::model::{Event, Gap, GapKind};
use crate::os::privilege;
use crate::sampler::counters::PassTotals;

/// How long an orphaned child may spend stopping its counters.
const GRACE: Duration = Duration::from_secs(1);

/// A vendor's library, with the counter life cycle for each of its GPUs.
pub trait Vendor {
    fn about(&mut self, target: Target) -> About;

    fn list(&mut self, _target: Target) -> Result<Vec<Definition>, Gap> {
        Err(GapKind::Unsupported.into())
    }

    fn free_slots(&mut self, _target: Target) -> Result<usize, Gap> {
        Err(GapKind::Unsupported.into())
    }

    /// Whether the counters can run at the same time.
    fn fits(&mut self, _target: Target, _counters: &[String]) -> Result<bool, Gap> {
        Ok(true)
    }

    fn start(&mut self, _target: Target, _counters: &[String]) -> Result<(), Gap> {
        Err(GapKind::Unsupported.into())
    }

    /// The totals since the start, in the order of the counters.
    fn read(&mut self, _target: Target) -> Result<PassTotals, Gap> {
        Err(GapKind::Unsupported.into())
    }

    fn stop(&mut self, _target: Target) {}

    /// What the driver has told of since the last call.
    fn events(&mut self, _gpu_id: u32) -> Result<Vec<Event>, Gap> {
        Err(GapKind::Unsupported.into())
    }

    /// Work that is not counting, such as running a kernel.
    fn perform(&mut self, _task: &str) -> Result<(), Gap> {
        Err(GapKind::Unsupported.into())
    }
}

/// Serves the socket that is standard input. If `load` fails, its gap answers every call.
pub fn serve(load: impl FnOnce() -> Result<Box<dyn Vendor>, Gap>) -> io::Result<()> {
    if env::var(VERSION_VARIABLE).as_deref() != Ok(VERSION) {
        return Err(io::Error::other(format!("this is version {VERSION}, and its caller is not")));
    }
    privilege::clear_environment_of_worker();
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    rustix::thread::set_name(c"rocount-worker")?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let watched = socket.try_clone()?;
    thread::Builder::new().spawn(move || die_with_parent(&watched))?;

    let mut vendor = load();
    let mut running = BTreeSet::new();
    while let Ok((target, call)) = receive::<(Target, Call)>(&socket) {
        let answer: Answer = match &mut vendor {
            Ok(vendor) => obey(&mut **vendor, target, call, &mut running),
            Err(gap) => Err(gap.clone()),
        };
        if send(&socket, &answer).is_err() {
            break;
        }
    }
    if let Ok(vendor) = &mut vendor {
        running.into_iter().for_each(|target| vendor.stop(target));
    }
    Ok(())
}

fn obey(
    vendor: &mut dyn Vendor,
    target: Target,
    call: Call,
    running: &mut BTreeSet<Target>,
) -> Answer {
    if matches!(call, Call::Start(_) | Call::Stop) && running.remove(&target) {
        vendor.stop(target);
    }
    match call {
        Call::About => Ok(Reply::About(vendor.about(target))),
        Call::List => vendor.list(target).map(Reply::List),
        Call::Fits(counters) => vendor.fits(target, &counters).map(Reply::Fits),
        Call::FreeSlots => vendor.free_slots(target).map(Reply::FreeSlots),
        Call::Start(counters) => {
            vendor.start(target, &counters)?;
            running.insert(target);
            Ok(Reply::Done)
        }
        Call::Read if running.contains(&target) => vendor.read(target).map(Reply::Totals),
        Call::Read => {
            Err(GapKind::Reset.because("the counters were lost when their process ended"))
        }
        Call::Stop => Ok(Reply::Done),
        Call::Events { gpu_id } => vendor.events(gpu_id).map(Reply::Events),
        Call::Perform(task) => vendor.perform(&task).map(|()| Reply::Done),
    }
}

/// The main thread may be stuck in the library, where it cannot notice that the parent has gone.
fn die_with_parent(socket: &UnixStream) {
    while poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], None).is_err() {}
    thread::sleep(GRACE);
    let _ = kill_process(getpid(), Signal::KILL);
}
