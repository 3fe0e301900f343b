//! The counter calls of AMD SMI and ROCm SMI: the part of both ABIs that has never changed.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr;

use super::events::{Group, LinkEvent};
use crate::devices::amd::rocm::rocm_directories;
use crate::model::{Gap, GapKind, PciAddress, Total};
use crate::os::library::{Library, Symbols, candidates};

/// Sonames come from git tags, so they say nothing about the ABI.
const LIBRARIES: [(&str, &[u32]); 2] =
    [("libamd_smi.so", &[27, 26, 25, 24, 23, 0]), ("librocm_smi64.so", &[7, 6, 5, 1])];
const AMD_GPUS_ONLY: u64 = 2;
const PROCESSOR_IS_AMD_GPU: u32 = 1;
const START: u32 = 0;
const MAX_DEVICES: u32 = 1024;

type Status = u32;
type Pointer = *mut c_void;
/// A counter's handle is pointer-sized in both libraries.
type Handle = usize;

/// One read of a counter.
#[repr(C)]
#[derive(Default)]
struct Value {
    events_since_last_read: u64,
    _total_enabled_ns: u64,
    total_running_ns: u64,
}

#[derive(Clone, Copy)]
struct CounterCalls {
    flavour: Flavour,
    control: unsafe extern "C" fn(Handle, u32, Pointer) -> Status,
    read: unsafe extern "C" fn(Handle, *mut Value) -> Status,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flavour {
    Amd,
    Rocm,
}

impl Flavour {
    fn check(self, doing: &str, status: Status) -> Result<(), Gap> {
        let (library, no_permission, no_driver) = match self {
            Self::Amd => ("libamd_smi", 10, 34),
            Self::Rocm => ("librocm_smi64", 4, 8),
        };
        Err(match status {
            0 => return Ok(()),
            2 => GapKind::Unsupported.because(format!("{library} does not support this here")),
            _ if status == no_permission => GapKind::Denied
                .because(format!("{library} needs root"))
                .with_fix("`--smi kernel` needs only CAP_PERFMON"),
            _ if status == no_driver => {
                GapKind::Unsupported.because(format!("{library} finds no amdgpu driver"))
            }
            _ => GapKind::Error.because(format!("{library} failed to {doing}: status {status}")),
        })
    }
}

/// A GPU as either library sees it.
pub trait SmiDevice {
    fn address(&self) -> Result<PciAddress, Gap>;
    fn free_slots(&self, group: Group) -> Result<usize, Gap>;
    fn start(&self, event: &LinkEvent) -> Result<SmiCounter, Gap>;
}

/// `D` is a handle in AMD SMI, and an index in ROCm SMI.
struct Device<D> {
    id: D,
    address: unsafe extern "C" fn(D, *mut u64) -> Status,
    supported: unsafe extern "C" fn(D, u32) -> Status,
    available: unsafe extern "C" fn(D, u32, *mut u32) -> Status,
    create: unsafe extern "C" fn(D, u32, *mut Handle) -> Status,
    counters: CounterCalls,
}

impl<D: Copy> SmiDevice for Device<D> {
    fn address(&self) -> Result<PciAddress, Gap> {
        let mut packed = 0;
        // SAFETY: the device came from this library, and `packed` outlives the call.
        let status = unsafe { (self.address)(self.id, &raw mut packed) };
        self.counters.flavour.check("give a PCI address", status)?;
        let domain_shift = if self.counters.flavour == Flavour::Amd { 16 } else { 32 };
        Ok(PciAddress { domain: (packed >> domain_shift) as u32, location: packed as u16 })
    }

    fn free_slots(&self, group: Group) -> Result<usize, Gap> {
        let mut free = 0;
        // SAFETY: the device came from this library, and `free` outlives the call.
        let status = unsafe { (self.available)(self.id, group as u32, &raw mut free) };
        self.counters.flavour.check("count free slots", status).map(|()| free as usize)
    }

    fn start(&self, event: &LinkEvent) -> Result<SmiCounter, Gap> {
        let calls = self.counters;
        // SAFETY: the device came from this library.
        let status = unsafe { (self.supported)(self.id, event.group() as u32) };
        calls.flavour.check("look for a group", status)?;
        let mut handle = 0;
        // SAFETY: the device came from this library, which knows every `LinkEvent` and asserts on
        // other numbers. `handle` outlives the call.
        let status = unsafe { (self.create)(self.id, event.id, &raw mut handle) };
        calls.flavour.check("create a counter", status)?;
        let counter = SmiCounter { handle, calls, events: 0 };
        // SAFETY: the handle is live, and this command takes no argument.
        let status = unsafe { (calls.control)(handle, START, ptr::null_mut()) };
        calls.flavour.check("start a counter", status).map(|()| counter)
    }
}

/// A started counter. It is destroyed rather than stopped, since a restart gives a wrong value.
pub struct SmiCounter {
    handle: Handle,
    calls: CounterCalls,
    events: u64,
}

impl SmiCounter {
    pub fn read(&mut self) -> Result<Total, Gap> {
        let mut value = Value::default();
        // SAFETY: the handle is live, and `value` has the library's 24-byte layout.
        let status = unsafe { (self.calls.read)(self.handle, &raw mut value) };
        self.calls.flavour.check("read a counter", status)?;
        self.events = self.events.wrapping_add(value.events_since_last_read);
        Ok(Total { count: self.events as f64, nanoseconds: value.total_running_ns })
    }
}

impl Drop for SmiCounter {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is freed whatever status comes back.
        unsafe { (self.calls.destroy)(self.handle) };
    }
}

/// Loads one of the two libraries. One embeds the other, so they must not share a process.
pub fn find_library() -> Result<Library, Gap> {
    let mut names = Vec::new();
    for (stem, versions) in LIBRARIES {
        names.push(stem.to_owned());
        names.extend(versions.iter().map(|version| format!("{stem}.{version}")));
    }
    let not_found = GapKind::Unsupported
        .because("neither libamd_smi nor librocm_smi64 was found")
        .with_fix("set ROCM_PATH or use `--smi kernel`");
    Library::load_first(candidates(&rocm_directories(), &names), Symbols::Local, not_found)
}

/// Starts the library and lists its GPUs.
pub fn devices(library: &Library) -> Result<Vec<Box<dyn SmiDevice>>, Gap> {
    let name = library.path.file_name().unwrap_or_default().as_encoded_bytes();
    if name.starts_with(b"libamd") { amd_smi_devices(library) } else { rocm_smi_devices(library) }
}

/// Resolves the calls for one device, given their names.
fn device<D: Copy + 'static>(
    library: &Library,
    flavour: Flavour,
    [address, supported, available, create, control, read, destroy]: [&str; 7],
    id: D,
) -> Result<Box<dyn SmiDevice>, Gap> {
    // SAFETY: each field's type follows `amdsmi.h` or `rocm_smi.h`, with `D` as its device type.
    unsafe {
        Ok(Box::new(Device {
            id,
            address: library.function(address)?,
            supported: library.function(supported)?,
            available: library.function(available)?,
            create: library.function(create)?,
            counters: CounterCalls {
                flavour,
                control: library.function(control)?,
                read: library.function(read)?,
                destroy: library.function(destroy)?,
            },
        }))
    }
}

fn initialise(library: &Library, flavour: Flavour, name: &str, flags: u64) -> Result<(), Gap> {
    // SAFETY: both libraries' init functions take 64 bits of flags.
    let status = unsafe { library.function::<unsafe extern "C" fn(u64) -> Status>(name)?(flags) };
    flavour.check("start", status)
}

fn rocm_smi_devices(library: &Library) -> Result<Vec<Box<dyn SmiDevice>>, Gap> {
    type Count = unsafe extern "C" fn(*mut u32) -> Status;
    initialise(library, Flavour::Rocm, "rsmi_init", 0)?;
    let mut count = 0;
    // SAFETY: the type follows `rocm_smi.h`, and `count` outlives the call.
    let status = unsafe { library.function::<Count>("rsmi_num_monitor_devices")?(&raw mut count) };
    Flavour::Rocm.check("list GPUs", status)?;
    let names = [
        "rsmi_dev_pci_id_get",
        "rsmi_dev_counter_group_supported",
        "rsmi_counter_available_counters_get",
        "rsmi_dev_counter_create",
        "rsmi_counter_control",
        "rsmi_counter_read",
        "rsmi_dev_counter_destroy",
    ];
    (0..count.min(MAX_DEVICES)).map(|index| device(library, Flavour::Rocm, names, index)).collect()
}

fn amd_smi_devices(library: &Library) -> Result<Vec<Box<dyn SmiDevice>>, Gap> {
    type Sockets = unsafe extern "C" fn(*mut u32, *mut Pointer) -> Status;
    type Processors = unsafe extern "C" fn(Pointer, *mut u32, *mut Pointer) -> Status;
    type Kind = unsafe extern "C" fn(Pointer, *mut u32) -> Status;
    // SAFETY: the types follow `amdsmi.h`. The early API of ROCm 5 lacks these names.
    let (sockets, processors, kind_of) = unsafe {
        (
            library.function::<Sockets>("amdsmi_get_socket_handles")?,
            library.function::<Processors>("amdsmi_get_processor_handles")?,
            library.function::<Kind>("amdsmi_get_processor_type")?,
        )
    };
    initialise(library, Flavour::Amd, "amdsmi_init", AMD_GPUS_ONLY)?;
    let mut gpus = Vec::new();
    // SAFETY: `handles` passes a null array, or one as long as the count says.
    for socket in handles(|count, array| unsafe { sockets(count, array) })? {
        // SAFETY: as above, and the socket came from this library.
        for processor in handles(|count, array| unsafe { processors(socket, count, array) })? {
            let mut kind = 0;
            // SAFETY: the processor came from this library, and `kind` outlives the call.
            let status = unsafe { kind_of(processor, &raw mut kind) };
            if status == 0 && kind == PROCESSOR_IS_AMD_GPU {
                gpus.push(processor);
            }
        }
    }
    let names = [
        "amdsmi_get_gpu_device_bdf",
        "amdsmi_gpu_counter_group_supported",
        "amdsmi_get_gpu_available_counters",
        "amdsmi_gpu_create_counter",
        "amdsmi_gpu_control_counter",
        "amdsmi_gpu_read_counter",
        "amdsmi_gpu_destroy_counter",
    ];
    gpus.into_iter().map(|handle| device(library, Flavour::Amd, names, handle)).collect()
}

/// AMD SMI's way of listing: once for the count, then again for the handles.
fn handles(list: impl Fn(*mut u32, *mut Pointer) -> Status) -> Result<Vec<Pointer>, Gap> {
    let mut count = 0;
    Flavour::Amd.check("list GPUs", list(&raw mut count, ptr::null_mut()))?;
    count = count.min(MAX_DEVICES);
    let mut handles = vec![ptr::null_mut(); count as usize];
    Flavour::Amd.check("list GPUs", list(&raw mut count, handles.as_mut_ptr()))?;
    handles.truncate(count as usize);
    Ok(handles)
}
