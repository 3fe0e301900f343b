//! Safe calls into CUPTI, for device 0. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::sync::Arc;
use std::time::Duration;

use super::abi::{self, Object, Parameters, Text};
use super::locate;
use crate::model::{Gap, GapKind};
use crate::os::library::{Library, Symbols, c_text, candidates};
use crate::sampler::worker::Definition;

const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
const IMAGE_SAMPLES: u32 = 512;
/// Clearing the image can cost a sample, so it is seldom done; but CUPTI drops samples once it is full.
const CLEAR_AFTER_SAMPLES: usize = 384;
/// CUPTI's file for each major version of CUDA, the newest first.
const FILES: [(u32, &str); 2] = [(13, "libcupti.so.13"), (12, "libcupti.so.12")];
/// What CUPTI loads by name alone, and so would take from another version's directory.
const COMPANION_FILES: [&str; 2] = ["libnvperf_host.so", "libnvperf_target.so"];
/// The API of CUDA 12.9, the first with the counters of an H100's DRAM and L2.
const COMPLETE_VERSION: u32 = 27;

/// [`Cupti::call`] with these parameters, and zero for all others.
macro_rules! call {
    ($cupti:expr, $name:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        $cupti.call(abi::$name { $($field $(: $value)?,)* ..Default::default() })
    };
}

pub struct Cupti {
    pub library: Library,
    chip: CString,
    /// Which counters this GPU has.
    availability: Vec<u8>,
}

impl Cupti {
    /// It creates no CUDA context.
    pub fn start() -> Result<Arc<Self>, Gap> {
        let driver = load_driver()?;
        let library = load_cupti(&driver)?;
        // SAFETY: `cuInit` takes flags, which must be 0, and returns a status.
        let status = unsafe { driver.function::<unsafe extern "C" fn(u32) -> u32>("cuInit")?(0) };
        if status != 0 {
            let cause = format!("the CUDA driver did not start: status {status}");
            return Err(GapKind::Error.because(cause));
        }
        let mut cupti = Self { library, chip: CString::default(), availability: Vec::new() };
        // SAFETY: the only pointer that goes in is to an image of the size that CUPTI asked for.
        unsafe {
            call!(cupti, Initialize {})?;
            cupti.chip = CString::new(c_text(call!(cupti, ChipName {})?.name)).unwrap_or_default();
            let mut image = vec![0; call!(cupti, Availability {})?.bytes];
            call!(cupti, Availability { bytes: image.len(), image: image.as_mut_ptr() })?;
            cupti.availability = image;
        }
        Ok(Arc::new(cupti))
    }

    /// Calls the function that `P` is for, and gives the parameters as it has filled them in.
    ///
    /// # Safety
    /// Every pointer in `parameters` must be what that function's header asks for.
    unsafe fn call<P: Parameters>(&self, parameters: P) -> Result<P, Gap> {
        type Function<P> = unsafe extern "C" fn(*mut P) -> u32;
        let mut parameters = parameters.sized();
        // SAFETY: each function takes a pointer to its own struct, which the caller vouches for.
        match unsafe { self.library.function::<Function<P>>(P::FUNCTION)?(&raw mut parameters) } {
            0 => Ok(parameters),
            status => Err(gap_for(P::FUNCTION, status)),
        }
    }
}

fn load_driver() -> Result<Library, Gap> {
    let not_found = GapKind::Unsupported.because("libcuda.so.1 was not found");
    let not_found = not_found.with_fix("install NVIDIA's driver");
    Library::load_first(["libcuda.so.1".into()], Symbols::Global, not_found)
}

fn load_cupti(driver: &Library) -> Result<Library, Gap> {
    let cupti = choose_cupti(driver)?;
    for name in COMPANION_FILES {
        // If there is none beside it, CUPTI searches the loader's path.
        let beside = cupti.file().with_file_name(name);
        let _ = Library::load_first([beside], Symbols::Local, GapKind::Unsupported.into());
    }
    Ok(cupti)
}

/// The first that is complete, or else the newest. None that is too new for the driver.
fn choose_cupti(driver: &Library) -> Result<Library, Gap> {
    let newest_major = version(driver, "cuDriverGetVersion").map_or(u32::MAX, |cuda| cuda / 1000);
    let usable = FILES.iter().filter(|&&(major, _)| major <= newest_major);
    let files: Vec<_> = usable.map(|&(_, file)| file).collect();
    let mut paths = candidates(&locate::directories(), &files).into_iter();
    let not_found = GapKind::Unsupported.because("libcupti was not found").with_fix(
        "activate a Python environment that has PyTorch, or install CUDA 12.9 or later and set \
         CUDA_HOME; the driver must support its major version",
    );
    let mut load_next = || Library::load_first(&mut paths, Symbols::Local, not_found.clone());
    let api = |cupti: &Library| version(cupti, "cuptiGetVersion");
    let mut best = load_next()?;
    while api(&best) < Some(COMPLETE_VERSION)
        && let Ok(next) = load_next()
    {
        if api(&next) > api(&best) {
            best = next;
        }
    }
    Ok(best)
}

/// `function` is `cuDriverGetVersion` or `cuptiGetVersion`. Neither starts its library.
fn version(library: &Library, function: &str) -> Option<u32> {
    type Function = unsafe extern "C" fn(*mut u32) -> u32;
    let mut version = 0;
    // SAFETY: both take a pointer to a 32-bit integer, and return a status.
    let status = unsafe { library.function::<Function>(function).ok()?(&raw mut version) };
    (status == 0).then_some(version)
}

pub fn buffer_overflowed() -> Gap {
    let gap = GapKind::Saturated.because("the hardware's buffer of samples overflowed");
    gap.with_fix("select fewer counters")
}

/// `status` is a `CUptiResult`.
fn gap_for(function: &str, status: u32) -> Gap {
    match status {
        8 if function == abi::Decode::FUNCTION => buffer_overflowed(),
        35 | 40 => {
            GapKind::Denied.because("the driver keeps counters for administrators").with_fix(
                "run as root, or set the nvidia module's NVreg_RestrictProfilingToAdminUsers=0",
            )
        }
        26 | 39 => GapKind::NotVisible
            .because("another profiler holds this GPU's counters")
            .with_fix("stop it, or pause DCGM; it may be in another container"),
        27 | 33 | 41 | 43 => GapKind::Unsupported.because(
            "PM sampling needs a GPU newer than the A100, without MIG, vGPU or confidential computing",
        ),
        _ => GapKind::Error.because(format!("{function} failed with status {status}")),
    }
}

#[derive(Clone, Copy)]
pub enum MetricKind {
    Counter = 0,
    Ratio = 1,
    Throughput = 2,
}

/// CUPTI's host object: it knows one chip's metrics, and holds one set of them.
pub struct Host {
    cupti: Arc<Cupti>,
    host: Object,
    names: Vec<CString>,
}

// SAFETY: CUPTI ties its objects to no thread, and without `Sync` only one uses it at a time.
unsafe impl Send for Host {}

impl Host {
    pub fn new(cupti: &Arc<Cupti>, metrics: &[String]) -> Result<Self, Gap> {
        let chip = cupti.chip.as_ptr();
        let availability = cupti.availability.as_ptr();
        // SAFETY: both pointers are to what CUPTI gave, and `cupti` keeps them alive.
        let made =
            unsafe { call!(cupti, HostInitialize { kind: abi::PM_SAMPLING, chip, availability }) }?;
        let names =
            metrics.iter().map(|name| CString::new(name.as_str()).unwrap_or_default()).collect();
        Ok(Self { cupti: cupti.clone(), host: made.host, names })
    }

    /// Their names lack the suffix that says how instances are combined.
    pub fn base_metrics(&self, kind: MetricKind) -> Result<Vec<Definition>, Gap> {
        let host = self.host;
        // SAFETY: the host is live, and owns the array and the strings that come back.
        unsafe {
            let found = call!(self.cupti, BaseMetrics { host, kind: kind as u32 })?;
            if found.names.is_null() {
                return Ok(Vec::new());
            }
            let define = |&name: &Text| {
                let properties = call!(self.cupti, Properties { host, name }).unwrap_or_default();
                let description = c_text(properties.description);
                Definition { name: c_text(name), description, ..Definition::default() }
            };
            Ok(std::slice::from_raw_parts(found.names, found.count).iter().map(define).collect())
        }
    }

    /// The configuration image for its metrics, and how many passes they take.
    pub fn configure(&self) -> Result<(Vec<u8>, usize), Gap> {
        let host = self.host;
        let names = self.name_pointers();
        // SAFETY: the host is live, and each array is as long as the count beside it.
        unsafe {
            call!(self.cupti, AddMetrics { host, names: names.as_ptr(), count: names.len() })?;
            let bytes = call!(self.cupti, ConfigSize { host })?.bytes;
            let mut image = vec![0; bytes];
            call!(self.cupti, ConfigImage { host, bytes, image: image.as_mut_ptr() })?;
            let passes = call!(self.cupti, PassCount { bytes, image: image.as_ptr() })?.passes;
            Ok((image, passes))
        }
    }

    fn name_pointers(&self) -> Vec<Text> {
        self.names.iter().map(|name| name.as_ptr()).collect()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the host is live, and is not used again.
        let _ = unsafe { call!(self.cupti, HostDeinitialize { host: self.host }) };
    }
}

/// The GPU's sampler, held for as long as this lives.
pub struct Sampler {
    cupti: Arc<Cupti>,
    sampler: Object,
    /// The image that samples are decoded into.
    data: Vec<u8>,
    /// How many samples of the image have been handed on.
    taken: usize,
    /// The next sample's values are not those of its time.
    skips_next: bool,
    is_running: bool,
}

// SAFETY: as for `Host`. NVIDIA's own example decodes on a second thread.
unsafe impl Send for Sampler {}

impl Sampler {
    pub fn enable(cupti: &Arc<Cupti>) -> Result<Self, Gap> {
        // SAFETY: no pointer goes in.
        let sampler = unsafe { call!(cupti, Enable {}) }?.sampler;
        Ok(Self {
            cupti: cupti.clone(),
            sampler,
            data: Vec::new(),
            taken: 0,
            skips_next: false,
            is_running: false,
        })
    }

    pub fn start(&mut self, host: &Host, config: &[u8], interval: Duration) -> Result<(), Gap> {
        let sampler = self.sampler;
        let name_pointers = host.name_pointers();
        let (names, count) = (name_pointers.as_ptr(), name_pointers.len());
        // SAFETY: the sampler is live, and each array is as long as the count beside it.
        unsafe {
            self.cupti.call(abi::SetConfig {
                sampler,
                bytes: config.len(),
                image: config.as_ptr(),
                buffer_bytes: HARDWARE_BUFFER_BYTES,
                interval: interval.as_nanos() as u64,
                trigger: abi::TRIGGER_BY_TIME,
                ..Default::default()
            })?;
            let size =
                call!(self.cupti, DataSize { sampler, names, count, samples: IMAGE_SAMPLES })?;
            self.data = vec![0; size.bytes];
            self.clear_data()?;
            call!(self.cupti, Start { sampler })?;
        }
        // The first sample reaches back to before the start.
        self.skips_next = true;
        self.is_running = true;
        Ok(())
    }

    /// Hands each waiting sample's length and values to `take`. Returns whether any were lost.
    pub fn drain(
        &mut self,
        host: &Host,
        mut take: impl FnMut(Duration, &[f64]),
    ) -> Result<bool, Gap> {
        let sampler = self.sampler;
        let name_pointers = host.name_pointers();
        let (names, count) = (name_pointers.as_ptr(), name_pointers.len());
        let host = host.host;
        let mut results = vec![0.0; count];
        let mut has_overflowed = false;
        loop {
            let cupti = &self.cupti;
            let (data, bytes) = (self.data.as_mut_ptr(), self.data.len());
            // SAFETY: the sampler and the host are live, `data` has `bytes` bytes, and `results`
            // has room for `count` values.
            unsafe {
                let decoded = call!(cupti, Decode { sampler, data, bytes })?;
                let abi::DataInfo { populated, completed, .. } =
                    call!(cupti, DataInfo { data, bytes })?;
                for sample in std::mem::replace(&mut self.taken, completed)..completed {
                    if std::mem::take(&mut self.skips_next) {
                        continue;
                    }
                    let times = call!(cupti, SampleInfo { sampler, data, bytes, sample })?;
                    let values = results.as_mut_ptr();
                    call!(cupti, Evaluate { host, data, bytes, sample, names, count, values })?;
                    take(Duration::from_nanos(times.end.saturating_sub(times.start)), &results);
                }
                has_overflowed |= decoded.overflow != 0;
                let is_full = decoded.stop_reason == abi::DECODED_UNTIL_FULL;
                if is_full || completed >= CLEAR_AFTER_SAMPLES {
                    // A sample that is partly decoded loses those counts, and keeps its length.
                    self.skips_next = is_full || populated > completed;
                    self.clear_data()?;
                }
                if !is_full || completed == 0 {
                    return Ok(has_overflowed);
                }
            }
        }
    }

    fn clear_data(&mut self) -> Result<(), Gap> {
        let (data, bytes) = (self.data.as_mut_ptr(), self.data.len());
        // SAFETY: the sampler is live, and the image has the size that it asked for.
        unsafe { call!(self.cupti, DataInitialize { sampler: self.sampler, bytes, data }) }?;
        self.taken = 0;
        Ok(())
    }

    pub fn stop(&mut self) {
        if std::mem::take(&mut self.is_running) {
            // SAFETY: the sampler is live.
            let _ = unsafe { call!(self.cupti, Stop { sampler: self.sampler }) };
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: the sampler is live, and is not used again.
        let _ = unsafe { call!(self.cupti, Disable { sampler: self.sampler }) };
    }
}
