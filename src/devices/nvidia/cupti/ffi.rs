//! Safe calls into CUPTI, for device 0. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::abi::{self, Object, Parameters, Text};
use crate::model::{Gap, GapKind};
use crate::os::library::{Library, Symbols, c_text, candidates};
use crate::os::privilege::chosen_path;
use crate::sampler::worker::Definition;

const HARDWARE_BUFFER_BYTES: usize = 64 << 20;
/// Room for more than the time between reads, because CUPTI drops samples when the image fills.
const SAMPLES_PER_DECODE: u32 = 512;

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
    pub fn start() -> Result<Rc<Self>, Gap> {
        let driver = load_driver()?;
        let library = load_cupti()?;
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
        Ok(Rc::new(cupti))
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

fn load_cupti() -> Result<Library, Gap> {
    let toolkits =
        [chosen_path("CUDA_HOME"), chosen_path("CUDA_PATH"), Some("/usr/local/cuda".into())];
    let mut directories = vec![PathBuf::new()];
    for toolkit in toolkits.iter().flatten() {
        directories.extend(["lib64", "extras/CUPTI/lib64", "lib"].map(|lib| toolkit.join(lib)));
    }
    let paths = candidates(&directories, &["libcupti.so.13", "libcupti.so.12"]);
    let not_found = GapKind::Unsupported
        .because("libcupti was not found")
        .with_fix("install CUDA 12.6 or later and set CUDA_HOME, or put it on LD_LIBRARY_PATH");
    Library::load_first(paths, Symbols::Local, not_found)
}

/// `status` is a `CUptiResult`.
fn gap_for(function: &str, status: u32) -> Gap {
    match status {
        35 | 40 => {
            GapKind::Denied.because("the driver keeps counters for administrators").with_fix(
                "run as root, or set the nvidia module's NVreg_RestrictProfilingToAdminUsers=0",
            )
        }
        26 | 39 => GapKind::NotVisible
            .because("another profiler holds this GPU's counters")
            .with_fix("stop it, or pause DCGM"),
        27 | 33 | 41 | 43 => GapKind::Unsupported.because(
            "PM sampling needs a Turing GPU or later, without MIG, vGPU or confidential computing",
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
    cupti: Rc<Cupti>,
    host: Object,
    names: Vec<CString>,
}

impl Host {
    pub fn new(cupti: &Rc<Cupti>, metrics: &[String]) -> Result<Self, Gap> {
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
    cupti: Rc<Cupti>,
    sampler: Object,
    /// The image that samples are decoded into.
    data: Vec<u8>,
    is_running: bool,
}

impl Sampler {
    pub fn enable(cupti: &Rc<Cupti>) -> Result<Self, Gap> {
        // SAFETY: no pointer goes in.
        let sampler = unsafe { call!(cupti, Enable {}) }?.sampler;
        Ok(Self { cupti: cupti.clone(), sampler, data: Vec::new(), is_running: false })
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
                call!(self.cupti, DataSize { sampler, names, count, samples: SAMPLES_PER_DECODE })?;
            self.data = vec![0; size.bytes];
            self.clear_data()?;
            call!(self.cupti, Start { sampler })?;
        }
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
                let completed = call!(cupti, DataInfo { data, bytes })?.completed;
                for sample in 0..completed {
                    let times = call!(cupti, SampleInfo { sampler, data, bytes, sample })?;
                    let values = results.as_mut_ptr();
                    call!(cupti, Evaluate { host, data, bytes, sample, names, count, values })?;
                    take(Duration::from_nanos(times.end.saturating_sub(times.start)), &results);
                }
                has_overflowed |= decoded.overflow != 0;
                self.clear_data()?;
                if decoded.stop_reason != abi::DECODED_UNTIL_FULL || completed == 0 {
                    return Ok(has_overflowed);
                }
            }
        }
    }

    fn clear_data(&mut self) -> Result<(), Gap> {
        let (data, bytes) = (self.data.as_mut_ptr(), self.data.len());
        // SAFETY: the sampler is live, and the image has the size that it asked for.
        unsafe { call!(self.cupti, DataInitialize { sampler: self.sampler, bytes, data }) }?;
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
