//! Safe calls into rocprofiler-sdk. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_char;
use std::fmt;
use std::path::{Path, PathBuf};

use super::abi::{self, ConfigureResult, Data, Functions, Record, SUCCESS, Status};
use crate::devices::amd::kfd::check_access;
use crate::devices::amd::rocm::{load_hsa_runtime, rocm_directories};
use crate::devices::amd::runtime_failure;
use crate::model::formula::dimension_named;
use crate::model::{Dimension, Gap, GapKind, PciAddress};
use crate::os::library::{Library, Symbols, c_text, candidates};
use crate::sampler::worker::Definition;

const SONAMES: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
const MAX_RECORDS: usize = 1 << 20;

/// The argument and the result of [`initialize`].
struct Setup {
    sdk: Sdk,
    wanted: Vec<PciAddress>,
    gpus: Option<Result<Vec<Gpu>, Gap>>,
}

// The SDK calls back on the thread that called it, before that call returns.
thread_local! {
    static SETUP: Cell<Option<Setup>> = const { Cell::new(None) };
    /// The set of counters for the start that is under way.
    static CONFIG: Cell<u64> = const { Cell::new(0) };
    /// The status of handing that set over, once the SDK has asked for it.
    static CONFIG_STATUS: Cell<Option<Status>> = const { Cell::new(None) };
}

pub struct Gpu {
    /// On a split GPU, the function bits hold the partition's number.
    pub address: PciAddress,
    pub id: u64,
    /// Used in turn. The first is the one that was started last.
    contexts: Result<Vec<u64>, Gap>,
}

impl Gpu {
    pub fn context_count(&self) -> usize {
        self.contexts.as_ref().map_or(0, Vec::len)
    }

    fn context(&self) -> Result<u64, Gap> {
        self.contexts.as_ref().map(|contexts| contexts[0]).map_err(Gap::clone)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    pub fn major_minor(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    fn is_rocm_6(self) -> bool {
        self.major == 0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// One dimension of a counter.
#[derive(Clone)]
pub struct Axis {
    pub dimension: Dimension,
    pub extent: usize,
    id: u64,
}

#[derive(Clone)]
pub struct Sdk {
    calls: Functions,
    pub file: PathBuf,
    pub version: Version,
}

impl Sdk {
    /// Loads the SDK and becomes its tool, with contexts for `wanted` in that order. Once only.
    pub fn start(wanted: &[PciAddress]) -> Result<(Self, Vec<Gpu>), Gap> {
        let not_found = GapKind::Unsupported
            .because("rocprofiler-sdk was not found")
            .with_fix("install ROCm 6.4 or later, or set ROCM_PATH");
        let paths = candidates(&rocm_directories(), &SONAMES).into_iter();
        // SAFETY: no path is taken after one has loaded, so the SDK has started no thread. The
        // worker's only other thread waits in `poll`, and reads no variable.
        let paths = paths.inspect(|path| unsafe { name_sdk_to_runtime(path) });
        let library = Library::load_first(paths, Symbols::Global, not_found)?;
        let version = checked_version(&library)?;
        if version.is_rocm_6() && !wanted.is_empty() {
            // It would throw a C++ exception through our callback, which aborts.
            check_access()?;
        }
        let sdk = Self { calls: resolve(&library)?, file: library.file(), version };

        SETUP.set(Some(Setup { sdk: sdk.clone(), wanted: wanted.to_vec(), gpus: None }));
        // SAFETY: `configure` has the documented signature and returns a static.
        sdk.check("register a tool", unsafe { (sdk.calls.force_configure)(configure) })?;
        match SETUP.take().and_then(|setup| setup.gpus) {
            Some(gpus) => Ok((sdk, gpus?)),
            None => Err(GapKind::Error.because("rocprofiler-sdk did not initialise us")),
        }
    }

    /// This is what puts a queue on every GPU that the runtime can see.
    pub fn start_runtime(&self) -> Result<(), Gap> {
        // It must come from the same installation.
        let directories = [self.file.parent().unwrap_or(&self.file).into(), PathBuf::new()];
        let runtime = load_hsa_runtime(&directories)?;
        // SAFETY: `hsa_init` takes nothing and returns a status.
        match unsafe { runtime.function::<abi::HsaInit>("hsa_init")?() } {
            0 => Ok(()),
            status => Err(runtime_failure(status)),
        }
    }

    fn gpus(&self, wanted: &[PciAddress]) -> Result<Vec<Gpu>, Gap> {
        let mut gpus = Vec::new();
        let add = |agent: &*const abi::Agent| {
            // SAFETY: the SDK's agents are at least as large as ours, and live as long as it does.
            if let Some(agent) = unsafe { agent.as_ref() }
                && agent.kind == abi::AGENT_IS_GPU
            {
                let address =
                    PciAddress { domain: agent.domain, location: agent.location_id as u16 };
                let unwanted =
                    GapKind::NotScheduled.because("this GPU was not among those to be watched");
                gpus.push(Gpu { address, id: agent.id, contexts: Err(unwanted) });
            }
        };
        // SAFETY: `visiting` pairs the callback with its data.
        let status = visiting(add, |visitor, data| unsafe {
            (self.calls.query_agents)(abi::STRUCT_VERSION, visitor, size_of::<abi::Agent>(), data)
        });
        self.check("list agents", status)?;
        // A stop does not wait for the GPU, and in ROCm 6 a context's next start frees the stop's
        // commands, so the GPU faults. The start of another context waits for that stop instead.
        let count = if self.version.is_rocm_6() { 2 } else { 1 };
        for address in wanted {
            if let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.address == *address) {
                gpu.contexts = (0..count).map(|_| self.create_context(gpu.id)).collect();
            }
        }
        Ok(gpus)
    }

    /// GPUs share none: that would repeat record ids and fail as a whole.
    fn create_context(&self, agent: u64) -> Result<u64, Gap> {
        let mut context = 0;
        // SAFETY: `context` holds 0 and outlives the call.
        self.check("create a context", unsafe { (self.calls.create_context)(&raw mut context) })?;
        // SAFETY: buffer 0 is allowed from 6.4 on, and `service` ignores its data.
        let status =
            unsafe { (self.calls.configure_service)(context, 0, agent, service, Data::default()) };
        self.check("set up device counting", status).map(|()| context)
    }

    pub fn counter_ids(&self, gpu: &Gpu) -> Result<Vec<u64>, Gap> {
        let mut ids = Vec::new();
        // SAFETY: `visiting` pairs the callback with its data.
        let list = |visitor, data| unsafe { (self.calls.iterate_counters)(gpu.id, visitor, data) };
        self.check("list counters", visiting(|&id: &u64| ids.push(id), list)).map(|()| ids)
    }

    /// `None` for a constant, which is no counter.
    pub fn definition(&self, counter: u64) -> Option<Definition> {
        let mut info = abi::CounterInfo::default();
        // SAFETY: `info` is the zeroed struct that this version selects.
        let status =
            unsafe { (self.calls.counter_info)(counter, abi::STRUCT_VERSION, &raw mut info) };
        let [name, description, block, expression] =
            // SAFETY: each is null, or a string that the SDK owns.
            [info.name, info.description, info.block, info.expression].map(|s| unsafe { c_text(s) });
        let is_counter =
            status == SUCCESS && info.flags & abi::COUNTER_IS_CONSTANT == 0 && !name.is_empty();
        let dimensions = Vec::new();
        is_counter.then_some(Definition { name, description, block, expression, dimensions })
    }

    /// Empty where the SDK does not say.
    pub fn axes(&self, counter: u64) -> Vec<Axis> {
        let Some(iterate) = self.calls.iterate_dimensions else { return Vec::new() };
        let mut axes = Vec::new();
        let add = |info: &abi::DimensionInfo| {
            // SAFETY: the name is null, or a string that the SDK owns.
            if let Some(dimension) = dimension_named(&unsafe { c_text(info.name) }) {
                axes.push(Axis { dimension, extent: info.extent, id: info.id });
            }
        };
        // SAFETY: `visiting` pairs the callback with its data.
        visiting(add, |visitor, data| unsafe { iterate(counter, visitor, data) });
        axes
    }

    pub fn instance_count(&self, gpu: &Gpu, counter: u64) -> Option<usize> {
        let mut count = 0;
        // SAFETY: `count` outlives the call.
        let status = unsafe { self.calls.instance_count?(gpu.id, counter, &raw mut count) };
        (status == SUCCESS).then_some(count)
    }

    pub fn index(&self, record: &Record, axis: &Axis) -> usize {
        let mut index = 0;
        // SAFETY: `index` outlives the call, and stays 0 if it fails.
        unsafe { (self.calls.dimension_position)(record.id, axis.id, &raw mut index) };
        index
    }

    pub fn create_config(&self, gpu: &Gpu, counters: &[u64]) -> Result<u64, Gap> {
        let mut ids = counters.to_vec();
        let mut config = 0;
        // SAFETY: the length is the array's, and `config` holds 0, so nothing is merged in.
        let status = unsafe {
            (self.calls.create_config)(gpu.id, ids.as_mut_ptr(), ids.len(), &raw mut config)
        };
        self.check("create a set of counters", status).map(|()| config)
    }

    pub fn start_counting(&self, gpu: &mut Gpu, config: u64) -> Result<(), Gap> {
        let contexts = gpu.contexts.as_mut().map_err(|gap| gap.clone())?;
        let context = contexts[contexts.len() - 1];
        CONFIG.set(config);
        CONFIG_STATUS.set(None);
        // SAFETY: the context is ours, and all calls come from this one thread.
        let started = self.check("start counting", unsafe { (self.calls.start_context)(context) });
        let result = started.and_then(|()| match CONFIG_STATUS.get() {
            Some(status) => self.check("select the counters", status),
            // Without a set, both starting and sampling succeed and count nothing.
            None => {
                Err(GapKind::Error.because("rocprofiler-sdk did not ask for the set of counters"))
            }
        });
        // A failed start leaves the context marked active.
        result.inspect_err(|_| self.stop_context(context))?;
        contexts.rotate_right(1);
        Ok(())
    }

    pub fn stop_counting(&self, gpu: &Gpu) {
        if let Ok(context) = gpu.context() {
            self.stop_context(context);
        }
    }

    fn stop_context(&self, context: u64) {
        // SAFETY: the context is ours, and stopping a stopped one only returns a status.
        unsafe { (self.calls.stop_context)(context) };
    }

    /// Fills `records` with the totals since the start.
    pub fn sample(&self, gpu: &Gpu, records: &mut Vec<Record>) -> Result<(), Gap> {
        let context = gpu.context()?;
        let mut capacity = records.capacity().max(1024);
        loop {
            records.resize(capacity, Record::default());
            let mut count = capacity;
            // SAFETY: `count` says how many records the array holds.
            let status =
                unsafe { (self.calls.sample)(context, 0, 0, records.as_mut_ptr(), &raw mut count) };
            if status != abi::OUT_OF_RESOURCES || capacity >= MAX_RECORDS {
                records.truncate(count);
                return self.check("sample", status);
            }
            capacity = count.clamp(capacity + 1, MAX_RECORDS).next_power_of_two();
        }
    }

    fn check(&self, doing: &str, status: Status) -> Result<(), Gap> {
        let kind = match status {
            SUCCESS => return Ok(()),
            abi::PERMISSION_DENIED => GapKind::Denied,
            abi::ARCH_NOT_SUPPORTED | abi::EXCEEDS_HW_LIMIT => GapKind::Unsupported,
            _ => GapKind::Error,
        };
        // SAFETY: it takes any number, and returns null or a static string.
        let meaning = unsafe { c_text((self.calls.status_string)(status)) };
        Err(kind.because(format!("rocprofiler-sdk could not {doing}: {meaning} (status {status})")))
    }
}

/// Tells the HSA runtime which SDK to attach. One that the system's loader finds has no path
/// before it is loaded, so the runtime is left to find that one among the global symbols.
///
/// # Safety
/// No other thread may be using the environment.
unsafe fn name_sdk_to_runtime(path: &Path) {
    const VARIABLE: &str = "ROCPROFILER_REGISTER_LIBRARY";
    // SAFETY: the caller vouches for it.
    unsafe {
        if path.is_absolute() {
            std::env::set_var(VARIABLE, path)
        } else {
            std::env::remove_var(VARIABLE)
        }
    }
}

/// ROCm 6.3 has the same symbols, but its sampling call takes other arguments.
fn checked_version(library: &Library) -> Result<Version, Gap> {
    let mut version = Version::default();
    // SAFETY: every version has this function, with three out pointers.
    unsafe {
        let get_version = library.function::<abi::GetVersion>("rocprofiler_get_version")?;
        get_version(&raw mut version.major, &raw mut version.minor, &raw mut version.patch);
    }
    let problem = match version.major_minor() {
        (0, 6..) | (1, _) => return Ok(version),
        (0, _) => "is too old: ROCm 6.4 or later is needed",
        _ => "is newer than this program knows: 0.6 and 1.x work",
    };
    Err(GapKind::Unsupported.because(format!("rocprofiler-sdk {version} {problem}")))
}

fn resolve(library: &Library) -> Result<Functions, Gap> {
    // SAFETY: the type of each field follows the SDK's headers, for the versions that are accepted.
    unsafe {
        Ok(Functions {
            status_string: library.function("rocprofiler_get_status_string")?,
            force_configure: library.function("rocprofiler_force_configure")?,
            query_agents: library.function("rocprofiler_query_available_agents")?,
            create_context: library.function("rocprofiler_create_context")?,
            configure_service: library.function("rocprofiler_configure_device_counting_service")?,
            iterate_counters: library.function("rocprofiler_iterate_agent_supported_counters")?,
            counter_info: library.function("rocprofiler_query_counter_info")?,
            iterate_dimensions: library.function("rocprofiler_iterate_counter_dimensions").ok(),
            instance_count: library.function("rocprofiler_query_counter_instance_count").ok(),
            create_config: (library.function("rocprofiler_create_counter_config"))
                .or_else(|_| library.function("rocprofiler_create_profile_config"))?,
            start_context: library.function("rocprofiler_start_context")?,
            stop_context: library.function("rocprofiler_stop_context")?,
            sample: library.function("rocprofiler_sample_device_counting_service")?,
            dimension_position: library.function("rocprofiler_query_record_dimension_position")?,
        })
    }
}

/// The client id is left alone, because its layout differs between versions.
extern "C" fn configure(
    _version: u32,
    _text: *const c_char,
    _priority: u32,
    _client: Data,
) -> *const ConfigureResult {
    extern "C" fn finalize(_: Data) {}
    static RESULT: ConfigureResult =
        ConfigureResult { size: size_of::<ConfigureResult>(), initialize, finalize, tool_data: 0 };
    &raw const RESULT
}

/// Contexts can be made only in here. The SDK ignores what it returns.
extern "C" fn initialize(_finalise: Data, _tool: Data) -> i32 {
    if let Some(mut setup) = SETUP.take() {
        setup.gpus = Some(setup.sdk.gpus(&setup.wanted));
        SETUP.set(Some(setup));
    }
    0
}

/// The SDK asks for the set of counters in every start.
extern "C" fn service(context: u64, _agent: u64, set_config: abi::SetConfig, _: Data) {
    // SAFETY: the SDK passed this function for this very call.
    CONFIG_STATUS.set(Some(unsafe { set_config(context, CONFIG.get()) }));
}

/// Gives `call` a callback and its data, which hand each item of the SDK's array to `visit`.
fn visiting<Key, Item, F: FnMut(&Item)>(
    mut visit: F,
    call: impl FnOnce(abi::Visitor<Key, Item>, Data) -> Status,
) -> Status {
    unsafe extern "C" fn visitor<Key, Item, F: FnMut(&Item)>(
        _: Key,
        items: *const Item,
        count: usize,
        data: Data,
    ) -> Status {
        if !items.is_null() {
            // SAFETY: `data` is the `visit` below.
            let visit = unsafe { &mut *data.cast::<F>() };
            // SAFETY: the SDK passes an array of `count` items.
            for item in unsafe { std::slice::from_raw_parts(items, count) } {
                visit(item);
            }
        }
        SUCCESS
    }
    call(visitor::<Key, Item, F>, (&raw mut visit).cast())
}
