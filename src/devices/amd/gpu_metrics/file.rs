//! Successive reads of one table, and the time between them.

use std::sync::Arc;
use std::time::Duration;

use super::layout::{Cell, Family, Layout};
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, PAGE};
use crate::sampler::FIRMWARE_PERIOD;

/// How long rates outlive a firmware clock that has stopped.
const HOLD: Duration = Duration::from_secs(1);

pub struct MetricsFile {
    file: Attribute,
    family: Family,
    /// That of the last good read.
    layout: Option<Arc<Layout>>,
    clocks: Clocks,
    read_at: Option<Duration>,
    latest: Vec<u8>,
    health: Result<(), Gap>,
    /// The last two tables between which the firmware's clock moved. Empty until there are such.
    before: Vec<u8>,
    after: Vec<u8>,
    moved_at: Duration,
    span: Result<Span, Gap>,
}

/// The time between two tables.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub seconds: f64,
    /// Firmware ticks, of about a millisecond each.
    pub ticks: f64,
    /// Only chips with a firmware clock keep an energy total of known unit.
    pub by_firmware: bool,
}

#[derive(Default)]
struct Clocks {
    firmware: Option<Cell>,
    host: Option<Cell>,
    ticks: Option<Cell>,
}

impl MetricsFile {
    pub fn new(file: Attribute, family: Family) -> Self {
        Self {
            file,
            family,
            layout: None,
            clocks: Clocks::default(),
            read_at: None,
            latest: Vec::new(),
            health: Err(GapKind::Unsupported.into()),
            before: Vec::new(),
            after: Vec::new(),
            moved_at: Duration::ZERO,
            span: Err(Gap::no_window()),
        }
    }

    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.layout.as_ref()
    }

    pub fn latest(&self) -> Result<&[u8], Gap> {
        self.health.clone().map(|()| &*self.latest)
    }

    /// The two tables that rates are taken between, and their span.
    pub fn window(&self) -> Result<(&[u8], &[u8], Span), Gap> {
        self.health.clone()?;
        Ok((&self.before, &self.after, self.span.clone()?))
    }

    /// Reads the table, unless the last read was too recent.
    /// A table without a clock takes its span from `companion`, which was read with it.
    pub fn refresh(&mut self, now: Duration, companion: Option<&Self>) {
        if self.read_at.is_some_and(|last| now < last + FIRMWARE_PERIOD) {
            return;
        }
        self.read_at = Some(now);
        self.health = self.read();
        if self.health.is_err() {
            return self.forget();
        }
        let span = if self.after.is_empty() {
            Some(Err(Gap::no_window()))
        } else if self.clocks.firmware.or(self.clocks.host).is_some() {
            self.clocks.span(&self.after, &self.latest)
        } else {
            companion.filter(|other| other.moved_at == now).map(|other| other.span.clone())
        };
        match span {
            Some(span) => {
                std::mem::swap(&mut self.before, &mut self.after);
                self.after.clone_from(&self.latest);
                (self.span, self.moved_at) = (span, now);
            }
            None if self.span.is_ok() && now < self.moved_at + HOLD => {}
            None => self.span = Err(GapKind::Stale.because("the firmware's clock stands still")),
        }
    }

    /// Drops the baseline, so that no rate spans a time in which nothing was read.
    pub fn forget(&mut self) {
        self.after.clear();
        self.span = Err(Gap::no_window());
    }

    fn read(&mut self) -> Result<(), Gap> {
        self.latest.resize(PAGE, 0);
        let table = self.file.read(&mut self.latest)?;
        let layout = match self.layout.as_ref().filter(|layout| layout.fits(table)) {
            Some(layout) => layout,
            None => {
                let layout = Layout::of(table, self.family)?;
                self.clocks = Clocks {
                    firmware: layout.cell("firmware_timestamp"),
                    host: layout.cell("system_clock_counter"),
                    ticks: layout.cell("accumulation_counter"),
                };
                self.forget();
                self.layout.insert(Arc::new(layout))
            }
        };
        self.latest.truncate(layout.size);
        Ok(())
    }
}

impl Clocks {
    /// `None` if no time has passed.
    fn span(&self, before: &[u8], after: &[u8]) -> Option<Result<Span, Gap>> {
        let both = |cell: Option<Cell>| Some((cell?.read(before)?, cell?.read(after)?));
        let firmware = both(self.firmware).filter(|&times| times != (0, 0));
        let ((start, end), per_second) =
            firmware.map(|times| (times, 1e8)).or(both(self.host).map(|times| (times, 1e9)))?;
        let reset = || Some(Err(GapKind::Reset.because("the firmware's clock went backwards")));
        let Some(elapsed) = end.checked_sub(start) else { return reset() };
        let seconds = elapsed as f64 / per_second;
        let ticks = match both(self.ticks) {
            None => seconds * 1e3,
            Some((start, end)) if end >= start => (end - start) as f64,
            // The firmware counts ticks in 32 bits, however wide the field is.
            Some((start, end)) => match f64::from(end.wrapping_sub(start) as u32) {
                wrapped if wrapped <= seconds * 2e3 + 1e3 => wrapped,
                _ => return reset(),
            },
        };
        (elapsed > 0).then_some(Ok(Span { seconds, ticks, by_firmware: firmware.is_some() }))
    }
}
