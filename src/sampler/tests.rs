use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use super::{Device, Report, Request, Source, *};
use crate::model::{
    AgentId, Catalogue, Gap, GapKind, Identity, Metric, Origin, PciAddress, Processes, Reading,
    State, Unit,
};
use crate::testing::gpu;

type Behaviour = Arc<dyn Fn() + Send + Sync>;

/// Reports its scheduled time in milliseconds as `clock`, after doing what it was told.
struct Probe {
    agent: AgentId,
    catalogue: Arc<Catalogue>,
    behaviour: Behaviour,
}

impl Source for Probe {
    fn catalogue(&self, _: AgentId) -> Option<Arc<Catalogue>> {
        Some(self.catalogue.clone())
    }

    fn sample(&mut self, request: &Request) -> Vec<Report> {
        (self.behaviour)();
        let read = |at: usize| {
            Reading::new(&self.catalogue.metrics[at], Ok(request.at.as_millis() as f64))
        };
        let selected = self.catalogue.choice(self.agent, &request.selection).metrics;
        vec![Report::new(self.agent, selected.into_iter().map(read).collect())]
    }
}

/// One GPU on each listed bus.
struct Machine(Vec<(u16, Behaviour)>);

impl Provider for Machine {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        let device = |(bus, behaviour): (u16, Behaviour)| Device {
            identities: vec![Identity {
                pci: Some(PciAddress { domain: 0, location: bus << 8 }),
                ..Identity::default()
            }],
            fingerprint: 0,
            topology: None,
            open: Box::new(|agents, _| {
                let metric = |name, default| Metric {
                    default,
                    ..Metric::new(name, Unit::Count, "", "", Origin::Sensor)
                };
                let catalogue =
                    Catalogue::of_sensors([metric("clock", true), metric("extra", false)]);
                vec![Box::new(Probe { agent: agents[0].id, catalogue, behaviour })]
            }),
        };
        Ok(self.0.iter().cloned().map(device).collect())
    }
}

fn healthy(buses: &[u16]) -> Machine {
    Machine(buses.iter().map(|&bus| (bus, Arc::new(|| ()) as Behaviour)).collect())
}

fn start(machine: impl Provider + 'static, interval: Duration) -> (SamplerHandle, Receiver<Frame>) {
    let settings = Settings { interval, ..Settings::default() };
    let (sender, frames) = channel();
    let sampler = Sampler::open(vec![Box::new(machine)], settings).unwrap();
    (sampler.start(Run::Live, move |frame| drop(sender.send(frame))).unwrap(), frames)
}

fn first(frames: &Receiver<Frame>, wanted: impl Fn(&Frame) -> bool) -> Frame {
    let next = || frames.recv_timeout(Duration::from_secs(30)).ok();
    std::iter::from_fn(next).take(3000).find(wanted).expect("no such frame came")
}

fn gap(frame: &Frame, agent: usize) -> Option<GapKind> {
    frame.agents[agent].readings[0].value.as_ref().err().map(|gap| gap.kind)
}

#[test]
fn a_blocked_source_costs_only_its_own_readings_and_recovers() {
    let (gate, reads) = (Arc::new(Mutex::new(())), Arc::new(AtomicUsize::new(0)));
    let closed = gate.lock().unwrap();
    let mut machine = healthy(&[1, 2]);
    machine.0[0].1 = Arc::new({
        let (gate, reads) = (gate.clone(), reads.clone());
        move || {
            reads.fetch_add(1, Ordering::SeqCst);
            drop(gate.lock());
        }
    });
    let (_sampler, frames) = start(machine, Duration::from_millis(20));

    let frame = first(&frames, |f| f.agents[0].state == State::Unresponsive && gap(f, 1).is_none());
    assert_eq!(gap(&frame, 0), Some(GapKind::Stale));
    assert_eq!(reads.load(Ordering::SeqCst), 1, "reads piled up");

    drop(closed);
    let frame = first(&frames, |frame| gap(frame, 0).is_none());
    assert_eq!(frame.agents[0].state, State::Active);
    assert!(frame.agents[0].value("clock") > Some(0.0), "the old answer was shown as fresh");
}

#[test]
fn a_panicking_source_becomes_a_gap_and_is_opened_again() {
    let mut machine = healthy(&[1, 2]);
    let reads = AtomicUsize::new(0);
    machine.0[0].1 =
        Arc::new(move || assert!(reads.fetch_add(1, Ordering::SeqCst) > 0, "scripted"));
    let (_sampler, frames) = start(machine, Duration::from_millis(10));
    let frame = first(&frames, |f| gap(f, 0) == Some(GapKind::Error) && gap(f, 1).is_none());
    assert!(
        frame.agents[0].readings[0].value.clone().unwrap_err().to_string().contains("scripted")
    );
    first(&frames, |frame| gap(frame, 0).is_none());
}

#[test]
fn interval_and_selection_change_while_it_runs() {
    let (sampler, frames) = start(healthy(&[1]), Duration::from_secs(3600));
    assert_eq!(first(&frames, |_| true).agents[0].readings.len(), 1);
    let mut selection = Selection::default();
    selection.set(None, "extra", true);
    sampler.select(selection);
    sampler.set_interval(Duration::from_millis(10));
    assert_eq!(first(&frames, |_| true).agents[0].readings.len(), 2);
}

/// On tokio's paused clock, which moves only when the sampler sleeps or a test advances it.
#[tokio::test(start_paused = true)]
async fn ticks_stay_on_their_grid_however_long_a_sample_takes() {
    let slow = Arc::new(|| {
        let runtime = tokio::runtime::Handle::current();
        runtime.block_on(tokio::time::advance(Duration::from_millis(3)));
    });
    let settings = Settings { interval: Duration::from_millis(10), ..Settings::default() };
    let scheduler = Scheduler::new(vec![Box::new(Machine(vec![(1, slow)]))], settings);
    let (_commands, inbox) = mpsc::unbounded_channel();
    let mut engine = Engine::new(scheduler, inbox);
    engine.find_devices().await.unwrap();

    let began = tokio::time::Instant::now();
    let mut ticks = Vec::new();
    let note_tick =
        |frame: Frame| ticks.push((frame.agents[0].value("clock"), began.elapsed().as_millis()));
    engine.run(Run::Measured { windows: Some(1000) }, note_tick).await;
    // The clock starts once the first sample is in, and each frame comes one sample after its tick.
    let expected = (0..=1000)
        .map(|tick| (Some(10.0 * tick as f64), if tick == 0 { 3 } else { 10 * tick + 6 }));
    assert_eq!(ticks, Vec::from_iter(expected));
}

#[test]
fn ids_follow_pci_order_and_outlast_a_removal() {
    let mut registry = super::registry::Registry::new(Vec::new(), Defines::default());
    let mut after_scan = |buses: &[u16]| {
        registry.update(vec![healthy(buses).scan().ok()]);
        let frames = registry.frames(&Selection::default(), tokio::time::Instant::now());
        let bus = |agent: &crate::model::Agent| agent.identity.pci.unwrap().location >> 8;
        frames.iter().map(|f| (f.id(), bus(&f.agent), f.state)).collect::<Vec<_>>()
    };
    use State::{Active, Gone};
    assert_eq!(after_scan(&[9, 5]), [(gpu(0), 5, Active), (gpu(1), 9, Active)]);
    assert_eq!(after_scan(&[9, 2]), [(gpu(0), 5, Gone), (gpu(1), 9, Active), (gpu(2), 2, Active)]);
    assert_eq!(after_scan(&[9, 5, 2])[0], (gpu(0), 5, Active));
}

/// Its second scan panics, and its later ones find one more GPU.
struct Flaky(usize);

impl Provider for Flaky {
    fn scan(&mut self) -> io::Result<Vec<Device>> {
        self.0 += 1;
        match self.0 {
            1 => healthy(&[1]).scan(),
            2 => panic!("scripted"),
            _ => healthy(&[1, 2]).scan(),
        }
    }

    fn process_scanner(&mut self) -> Option<Box<dyn ProcessScanner>> {
        Some(Box::new(Self(1)))
    }
}

impl ProcessScanner for Flaky {
    fn scan(&mut self, _: Duration) -> io::Result<Vec<(GpuKey, Processes)>> {
        let gpus = Provider::scan(self)?.into_iter().flat_map(|device| device.identities[0].pci);
        Ok(gpus.map(|pci| ((pci, None), Processes::default())).collect())
    }

    fn reset(&mut self) {}
}

#[test]
fn a_scan_that_panics_is_reported_and_tried_again() {
    let (_sampler, frames) = start(Flaky(0), Duration::from_millis(20));
    let of_processes = |frame: &Frame| frame.agents[0].processes.gap.as_ref().map(Gap::to_string);
    first(&frames, |frame| of_processes(frame).is_some_and(|gap| gap.contains("scripted")));
    first(&frames, |frame| of_processes(frame).is_none());

    let frame = first(&frames, |frame| !frame.agents[0].notes.is_empty());
    assert!(frame.agents[0].notes[0].text.contains("scripted"));
    assert_eq!(frame.agents[0].state, State::Active);
    let frame = first(&frames, |frame| frame.agents.len() == 2);
    assert_eq!(frame.agents[0].notes, []);
}
