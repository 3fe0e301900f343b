//! Safe calls into CUPTI, for device 0. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::abi;
use super::abi::{Object, Parameters, Text};
use crate::model::{Gap, GapKind};
use crate::os::library::{Loaded, Visibility, c_text, load_first};
use crate::os::privilege::chosen_path;

const HARDWARE_BUFFER: usize = 64 << 20;
/// Room for more than the time between reads, because CUPTI drops samples when the image fills.
const SAMPLES_PER_DECODE: u32 = 512;

pub struct Cupti {
    pub library: Loaded,
    chip: CString,
    /// Which counters this GPU has.
    availability: Vec<u8>,
}

impl Cupti {
    /// It creates no CUDA context.
    pub fn start() -> Result<Rc<Self>, Gap> {
        let missing = |what: &'static str| {
            move |complaint: Option<String>| {
                GapKind::Unsupported.because(complaint.unwrap_or(what.into()))
            }
        };
        let driver = load_first(&[PathBuf::new()], &["libcuda.so.1"], Visibility::Global)
            .map_err(missing("libcuda.so.1 was not found; install NVIDIA's driver"))?;
        let toolkits = ["CUDA_HOME", "CUDA_PATH"]
            .into_iter()
            .filter_map(chosen_path)
            .chain(["/usr/local/cuda".into()]);
        let mut directories = vec![PathBuf::new()];
        directories.extend(
            toolkits
                .flat_map(|root| ["lib64", "extras/CUPTI/lib64", "lib"].map(|lib| root.join(lib))),
        );
        let library = load_first(&directories, &["libcupti.so.13", "libcupti.so.12"], Visibility::Local)
            .map_err(missing("libcupti was not found; install CUDA 12.6 or later and set CUDA_HOME, or put it on LD_LIBRARY_PATH"))?;
        // SAFETY: `cuInit` takes flags, which must be 0, and returns a status.
        let status = unsafe { driver.function::<unsafe extern "C" fn(u32) -> u32>("cuInit")?(0) };
        if status != 0 {
            return Err(
                GapKind::Error.because(format!("the CUDA driver did not start: status {status}"))
            );
        }
        let mut cupti = Self { library, chip: CString::default(), availability: Vec::new() };
        // SAFETY: the only pointer that goes in is to an image of the size that CUPTI asked for.
        unsafe {
            cupti.call(abi::Initialize::default())?;
            cupti.chip = CString::new(c_text(cupti.call(abi::ChipName::default())?.name))
                .unwrap_or_default();
            let mut image = vec![0; cupti.call(abi::Availability::default())?.bytes];
            cupti.call(abi::Availability {
                bytes: image.len(),
                image: image.as_mut_ptr(),
                ..Default::default()
            })?;
            cupti.availability = image;
        }
        Ok(Rc::new(cupti))
    }

    /// # Safety
    /// As for [`abi::call`].
    unsafe fn call<P: Parameters>(&self, parameters: P) -> Result<P, Gap> {
        let mut parameters = parameters.sized();
        // SAFETY: the caller vouches for the pointers.
        Err(match unsafe { abi::call(&self.library, &mut parameters) }? {
            0 => return Ok(parameters),
            35 | 40 => GapKind::Denied.because(
                "the driver keeps counters for administrators; run as root, or set the nvidia module's \
                 NVreg_RestrictProfilingToAdminUsers=0",
            ),
            26 | 39 => GapKind::NotVisible.because("another profiler holds this GPU's counters; stop it, or pause DCGM"),
            27 | 33 | 41 | 43 => GapKind::Unsupported.because("PM sampling needs a Turing GPU or later, without MIG, vGPU or confidential computing"),
            status => GapKind::Error.because(format!("{} failed with status {status}", P::FUNCTION)),
        })
    }
}

/// CUPTI's knowledge of one chip's metrics, and a set of them that is being put together.
pub struct Host {
    cupti: Rc<Cupti>,
    host: Object,
    names: Vec<CString>,
}

impl Host {
    pub fn new(cupti: &Rc<Cupti>, metrics: &[String]) -> Result<Self, Gap> {
        let (chip, availability) = (cupti.chip.as_ptr(), cupti.availability.as_ptr());
        // SAFETY: both pointers are to what CUPTI gave, and `cupti` keeps them alive.
        let made = unsafe {
            cupti.call(abi::HostInitialize {
                kind: abi::PM_SAMPLING,
                chip,
                availability,
                ..Default::default()
            })
        }?;
        let names =
            metrics.iter().map(|name| CString::new(name.as_str()).unwrap_or_default()).collect();
        Ok(Self { cupti: cupti.clone(), host: made.host, names })
    }

    /// The names and descriptions of counters (0), ratios (1) or throughputs (2).
    pub fn base_metrics(&self, kind: u32) -> Result<Vec<(String, String)>, Gap> {
        let host = self.host;
        // SAFETY: the host is live, and owns the array and the strings that come back.
        unsafe {
            let found = self.cupti.call(abi::BaseMetrics { host, kind, ..Default::default() })?;
            let names = if found.names.is_null() {
                Vec::new()
            } else {
                std::slice::from_raw_parts(found.names, found.count).to_vec()
            };
            let describe = |name: Text| {
                let properties =
                    self.cupti.call(abi::Properties { host, name, ..Default::default() });
                (
                    c_text(name),
                    properties.map(|properties| c_text(properties.description)).unwrap_or_default(),
                )
            };
            Ok(names.into_iter().map(describe).collect())
        }
    }

    /// The hardware's set-up for the metrics, and how many passes that takes.
    pub fn configure(&self) -> Result<(Vec<u8>, usize), Gap> {
        let (host, names) = (self.host, self.name_pointers());
        // SAFETY: the host is live, and each array is as long as the count beside it.
        unsafe {
            self.cupti.call(abi::AddMetrics {
                host,
                names: names.as_ptr(),
                count: names.len(),
                ..Default::default()
            })?;
            let bytes = self.cupti.call(abi::ConfigSize { host, ..Default::default() })?.bytes;
            let mut image = vec![0; bytes];
            self.cupti.call(abi::ConfigImage {
                host,
                bytes,
                image: image.as_mut_ptr(),
                ..Default::default()
            })?;
            let passes = self
                .cupti
                .call(abi::PassCount { bytes, image: image.as_ptr(), ..Default::default() })?
                .passes;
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
        let _ = unsafe {
            self.cupti.call(abi::HostDeinitialize { host: self.host, ..Default::default() })
        };
    }
}

/// The GPU's sampler, held for as long as this lives.
pub struct Sampler {
    cupti: Rc<Cupti>,
    sampler: Object,
    data: Vec<u8>,
    is_running: bool,
}

impl Sampler {
    pub fn enable(cupti: &Rc<Cupti>) -> Result<Self, Gap> {
        // SAFETY: no pointer goes in.
        let sampler = unsafe { cupti.call(abi::Enable::default()) }?.sampler;
        Ok(Self { cupti: cupti.clone(), sampler, data: Vec::new(), is_running: false })
    }

    pub fn start(&mut self, host: &Host, config: &[u8], interval: Duration) -> Result<(), Gap> {
        let (sampler, names) = (self.sampler, host.name_pointers());
        // SAFETY: the sampler is live, and each array is as long as the count beside it.
        unsafe {
            self.cupti.call(abi::SetConfig {
                sampler,
                bytes: config.len(),
                image: config.as_ptr(),
                buffer_bytes: HARDWARE_BUFFER,
                interval: interval.as_nanos() as u64,
                trigger: abi::TRIGGER_BY_TIME,
                ..Default::default()
            })?;
            let (count, samples) = (names.len(), SAMPLES_PER_DECODE);
            let size = self.cupti.call(abi::DataSize {
                sampler,
                names: names.as_ptr(),
                count,
                samples,
                ..Default::default()
            })?;
            self.data = vec![0; size.bytes];
            self.clear_data()?;
            self.cupti.call(abi::Start { sampler, ..Default::default() })?;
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
        let (sampler, names, bytes) = (self.sampler, host.name_pointers(), self.data.len());
        let (mut values, mut has_lost) = (vec![0.0; names.len()], false);
        loop {
            let data = self.data.as_mut_ptr();
            // SAFETY: the sampler and host are live, `data` has `bytes` bytes, and `values` a place for each name.
            let (decoded, completed) = unsafe {
                let decoded =
                    self.cupti.call(abi::Decode { sampler, data, bytes, ..Default::default() })?;
                let completed =
                    self.cupti.call(abi::DataInfo { data, bytes, ..Default::default() })?.completed;
                for sample in 0..completed {
                    let times = self.cupti.call(abi::SampleInfo {
                        sampler,
                        data,
                        bytes,
                        sample,
                        ..Default::default()
                    })?;
                    let (host, count, names, out) =
                        (host.host, names.len(), names.as_ptr(), values.as_mut_ptr());
                    self.cupti.call(abi::Evaluate {
                        host,
                        data,
                        bytes,
                        sample,
                        names,
                        count,
                        values: out,
                        ..Default::default()
                    })?;
                    take(Duration::from_nanos(times.end.saturating_sub(times.start)), &values);
                }
                (decoded, completed)
            };
            has_lost |= decoded.overflow != 0;
            self.clear_data()?;
            if decoded.stop_reason != abi::DECODED_UNTIL_FULL || completed == 0 {
                return Ok(has_lost);
            }
        }
    }

    fn clear_data(&mut self) -> Result<(), Gap> {
        let (sampler, bytes, data) = (self.sampler, self.data.len(), self.data.as_mut_ptr());
        // SAFETY: the sampler is live, and the image has the size that it asked for.
        unsafe {
            self.cupti.call(abi::DataInitialize { sampler, bytes, data, ..Default::default() })
        }
        .map(drop)
    }

    pub fn stop(&mut self) {
        if std::mem::take(&mut self.is_running) {
            // SAFETY: the sampler is live.
            let _ = unsafe {
                self.cupti.call(abi::Stop { sampler: self.sampler, ..Default::default() })
            };
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: the sampler is live, and is not used again.
        let _ = unsafe {
            self.cupti.call(abi::Disable { sampler: self.sampler, ..Default::default() })
        };
    }
}
