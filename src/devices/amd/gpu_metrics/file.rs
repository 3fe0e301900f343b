//! Successive reads of one table, and the time between them.

use std::time::Duration;

use super::layout::{Cell, Family, Layout};
use crate::model::{Gap, GapKind};
use crate::os::sysfs::{Attribute, PAGE_BYTES};
use crate::sampler::FIRMWARE_PERIOD;

/// How long the last rates stay valid once the firmware's clock has stopped.
const STOPPED_CLOCK_TIMEOUT: Duration = Duration::from_secs(1);
pub const TICKS_PER_SECOND: f64 = 1e3;

pub struct MetricsFile {
    file: Attribute,
    family: Family,
    /// The layout of the last table that could be decoded.
    layout: Option<Layout>,
    clocks: Clocks,
    read_at: Option<Duration>,
    latest: Vec<u8>,
    fault: Option<Gap>,
    /// The last two tables between which the clock advanced. Empty until there are such.
    before: Vec<u8>,
    after: Vec<u8>,
    advanced_at: Duration,
    span: Result<Span, Gap>,
}

/// The time between two tables.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub seconds: f64,
    /// Firmware ticks, of about a millisecond each.
    pub ticks: f64,
    pub is_firmware_clock: bool,
}

/// The fields that tell when a table was written.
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
            fault: Some(GapKind::Unsupported.into()),
            before: Vec::new(),
            after: Vec::new(),
            advanced_at: Duration::ZERO,
            span: Err(Gap::no_window()),
        }
    }

    pub fn layout(&self) -> Option<&Layout> {
        self.layout.as_ref()
    }

    pub fn latest(&self) -> Result<&[u8], Gap> {
        self.fault.clone().map_or(Ok(&self.latest), Err)
    }

    /// The two tables that rates are taken between, and their span.
    pub fn window(&self) -> Result<(&[u8], &[u8], Span), Gap> {
        self.latest()?;
        Ok((&self.before, &self.after, self.span.clone()?))
    }

    /// Reads the table, unless the last read was too recent. Returns whether its layout is new.
    /// A partition's table has no clock, and takes its span from `parent`, which was just read.
    pub fn refresh(&mut self, now: Duration, parent: Option<&Self>) -> bool {
        if self.read_at.is_some_and(|last| now < last + FIRMWARE_PERIOD) {
            return false;
        }
        self.read_at = Some(now);
        let has_new_layout = self.read();
        self.fault = has_new_layout.clone().err();
        match has_new_layout {
            Ok(_) => self.advance_window(now, parent),
            Err(_) => self.drop_baseline(),
        }
        has_new_layout.unwrap_or(false)
    }

    /// Keeps the next rate from spanning a time in which nothing was read.
    pub fn drop_baseline(&mut self) {
        self.after.clear();
        self.span = Err(Gap::no_window());
    }

    fn read(&mut self) -> Result<bool, Gap> {
        self.latest.resize(PAGE_BYTES, 0);
        let table = self.file.read(&mut self.latest)?;
        if let Some(layout) = self.layout.as_ref().filter(|layout| layout.matches(table)) {
            self.latest.truncate(layout.size);
            return self.check_filled(layout).map(|()| false);
        }
        let layout = Layout::parse(table, self.family)?;
        self.latest.truncate(layout.size);
        self.check_filled(&layout)?;
        self.clocks = Clocks {
            firmware: layout.cell("firmware_timestamp"),
            host: layout.cell("system_clock_counter"),
            ticks: layout.cell("accumulation_counter"),
        };
        self.layout = Some(layout);
        self.drop_baseline();
        Ok(true)
    }

    fn check_filled(&self, layout: &Layout) -> Result<(), Gap> {
        if layout.is_zeroed(&self.latest) {
            Err(self.file.fault("holds only zeros"))
        } else {
            Ok(())
        }
    }

    fn advance_window(&mut self, now: Duration, parent: Option<&Self>) {
        let span = if self.after.is_empty() {
            Some(Err(Gap::no_window()))
        } else if self.clocks.firmware.or(self.clocks.host).is_some() {
            self.clocks.span(&self.after, &self.latest).transpose()
        } else {
            parent.filter(|parent| parent.advanced_at == now).map(|parent| parent.span.clone())
        };
        if let Some(span) = span {
            std::mem::swap(&mut self.before, &mut self.after);
            self.after.clone_from(&self.latest);
            self.span = span;
            self.advanced_at = now;
        } else if self.span.is_err() || now >= self.advanced_at + STOPPED_CLOCK_TIMEOUT {
            self.span = Err(GapKind::Stale.because("the firmware's clock stands still"));
        }
    }
}

impl Clocks {
    /// `None` if no time has passed.
    fn span(&self, before: &[u8], after: &[u8]) -> Result<Option<Span>, Gap> {
        let read = |cell: Option<Cell>| Some((cell?.read(before)?, cell?.read(after)?));
        let went_backwards = || GapKind::Reset.because("the firmware's clock went backwards");
        let firmware = read(self.firmware).filter(|&times| times != (0, 0));
        let Some((start, end)) = firmware.or(read(self.host)) else { return Ok(None) };
        let units_per_second = if firmware.is_some() { 1e8 } else { 1e9 };
        let seconds = end.checked_sub(start).ok_or_else(went_backwards)? as f64 / units_per_second;
        let ticks = match read(self.ticks) {
            None => seconds * TICKS_PER_SECOND,
            Some((start, end)) if end >= start => (end - start) as f64,
            // The firmware counts ticks in 32 bits, however wide the field is.
            Some((start, end)) => match f64::from(end.wrapping_sub(start) as u32) {
                wrapped if wrapped <= (2.0 * seconds + 1.0) * TICKS_PER_SECOND => wrapped,
                _ => return Err(went_backwards()),
            },
        };
        Ok((end > start).then_some(Span { seconds, ticks, is_firmware_clock: firmware.is_some() }))
    }
}
