//! Safe calls into rocprofiler-sdk. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::path::PathBuf;

use super::abi;
use super::abi::{ConfigureResult, Data, Functions, Record, SUCCESS, Status};
use crate::devices::amd::rocm::{load_hsa_runtime, rocm_directories};
use crate::devices::amd::runtime_failure;
use crate::model::formula::dimension_named;
use crate::model::{Dimension, Gap, GapKind, PciAddress};
use crate::os::library::{Loaded, Visibility, c_text, load_first};
use crate::sampler::worker::Definition;

const SDK: [&str; 3] =
    ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0", "librocprofiler-sdk.so"];
const MAX_RECORDS: usize = 1 << 20;

/// What *initialize* needs, and then what it made.
type Setup = (Sdk, Vec<PciAddress>, Result<Vec<Gpu>, Gap>);

// The SDK calls back on the thread that called it, before that call returns.
thread_local! {
    static SETUP: RefCell<Option<Setup>> = const { RefCell::new(None) };
    /// The set for the start that is under way, and the status of handing it over.
    static CONFIG: Cell<(u64, Option<Status>)> = const { Cell::new((0, None)) };
}

pub struct Gpu {
    /// On a split GPU, the function bits hold the partition's number.
    pub address: PciAddress,
    pub id: u64,
    context: Result<u64, Gap>,
}

#[derive(Clone)]
pub struct Sdk {
    calls: Functions,
    pub file: PathBuf,
    pub version: String,
}

impl Sdk {
    /// Loads the SDK and becomes its tool, with a context for each of `wanted`. Once per process.
    pub fn start(wanted: &[PciAddress]) -> Result<(Self, Vec<Gpu>), Gap> {
        let library =
            load_first(&rocm_directories(), &SDK, Visibility::Global).map_err(|complaint| {
                let cause = complaint.unwrap_or("rocprofiler-sdk was not found".into());
                GapKind::Unsupported
                    .because(format!("{cause}; install ROCm 6.4 or later, or set ROCM_PATH"))
            })?;
        let version = checked_version(&library)?;
        let file = library.file().unwrap_or_default();
        // SAFETY: the worker's only other thread waits in `poll`, and reads no variable.
        unsafe { std::env::set_var("ROCPROFILER_REGISTER_LIBRARY", &file) };
        let sdk = Self { calls: resolve(&library)?, file, version };

        let uncalled = GapKind::Error.because("rocprofiler-sdk did not initialise us");
        SETUP.set(Some((sdk.clone(), wanted.to_vec(), Err(uncalled.clone()))));
        // SAFETY: `configure` has the documented signature and returns a static.
        sdk.check("register a tool", unsafe { (sdk.calls.force_configure)(configure) })?;
        let (.., gpus) = SETUP.take().ok_or(uncalled)?;
        Ok((sdk, gpus?))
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
            let gpu = unsafe { agent.as_ref() }.filter(|agent| agent.kind == abi::AGENT_IS_GPU);
            gpus.extend(gpu.map(|gpu| {
                (gpu.id, PciAddress { domain: gpu.domain, location: gpu.location_id as u16 })
            }));
        };
        let (version, size) = (abi::STRUCT_VERSION, size_of::<abi::Agent>());
        // SAFETY: `visiting` pairs the callback with its data.
        let list =
            |visitor, data| unsafe { (self.calls.query_agents)(version, visitor, size, data) };
        self.check("list agents", visiting(add, list))?;
        let context = |id, address| match wanted.contains(&address) {
            true => self.create_context(id),
            false => {
                Err(GapKind::NotScheduled.because("this GPU was not among those to be watched"))
            }
        };
        Ok(gpus
            .into_iter()
            .map(|(id, address)| Gpu { address, id, context: context(id, address) })
            .collect())
    }

    /// One for each GPU: a shared one would repeat record ids and fail as a whole.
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
        is_counter.then_some(Definition {
            name,
            description,
            block,
            expression,
            dimensions: Vec::new(),
        })
    }

    /// Each with its extent and the SDK's id for it. Empty where the SDK will not say.
    pub fn dimensions(&self, counter: u64) -> Vec<(Dimension, usize, u64)> {
        let mut dimensions = Vec::new();
        let Some(iterate) = self.calls.iterate_dimensions else { return dimensions };
        let add = |info: &abi::DimensionInfo| {
            // SAFETY: the name is null, or a string that the SDK owns.
            let dimension = dimension_named(&unsafe { c_text(info.name) });
            dimensions.extend(dimension.map(|dimension| (dimension, info.extent, info.id)));
        };
        // SAFETY: `visiting` pairs the callback with its data.
        visiting(add, |visitor, data| unsafe { iterate(counter, visitor, data) });
        dimensions
    }

    pub fn instance_count(&self, gpu: &Gpu, counter: u64) -> Option<usize> {
        let mut count = 0;
        // SAFETY: `count` outlives the call.
        let status = unsafe { self.calls.instance_count?(gpu.id, counter, &raw mut count) };
        (status == SUCCESS).then_some(count)
    }

    pub fn index(&self, record: &Record, dimension: u64) -> usize {
        let mut index = 0;
        // SAFETY: `index` outlives the call, and stays 0 if it fails.
        unsafe { (self.calls.dimension_position)(record.id, dimension, &raw mut index) };
        index
    }

    pub fn create_config(&self, gpu: &Gpu, counters: &[u64]) -> Result<u64, Gap> {
        let (mut counters, mut config) = (counters.to_vec(), 0);
        // SAFETY: the length is the array's, and `config` holds 0, so nothing is merged in.
        let status = unsafe {
            (self.calls.create_config)(
                gpu.id,
                counters.as_mut_ptr(),
                counters.len(),
                &raw mut config,
            )
        };
        self.check("create a set of counters", status).map(|()| config)
    }

    pub fn start_counting(&self, gpu: &Gpu, config: u64) -> Result<(), Gap> {
        let context = gpu.context.clone()?;
        CONFIG.set((config, None));
        // SAFETY: the context is ours, and all calls come from this one thread.
        let started = self.check("start counting", unsafe { (self.calls.start_context)(context) });
        // Without a set, both starting and sampling succeed and count nothing.
        let unasked =
            || GapKind::Error.because("rocprofiler-sdk did not ask for the set of counters");
        let result = started
            .and_then(|()| self.check("select the counters", CONFIG.get().1.ok_or_else(unasked)?));
        // A failed start leaves the context marked active.
        result.inspect_err(|_| self.stop_counting(gpu))
    }

    pub fn stop_counting(&self, gpu: &Gpu) {
        if let Ok(context) = gpu.context {
            // SAFETY: the context is ours, and stopping a stopped one only returns a status.
            unsafe { (self.calls.stop_context)(context) };
        }
    }

    /// Fills `records` with the totals since the start.
    pub fn sample(&self, gpu: &Gpu, records: &mut Vec<Record>) -> Result<(), Gap> {
        let context = gpu.context.clone()?;
        let mut room = records.capacity().max(1024);
        loop {
            records.resize(room, Record::default());
            let mut count = room;
            // SAFETY: `count` says how many records the array holds.
            let status =
                unsafe { (self.calls.sample)(context, 0, 0, records.as_mut_ptr(), &raw mut count) };
            if status != abi::OUT_OF_RESOURCES || room >= MAX_RECORDS {
                records.truncate(count);
                return self.check("sample", status);
            }
            room = count.clamp(room + 1, MAX_RECORDS).next_power_of_two();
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

/// 6.3 has the same symbols, but its sampling call takes other arguments.
fn checked_version(library: &Loaded) -> Result<String, Gap> {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: every version has this function, with three out pointers.
    unsafe {
        let get_version = library.function::<abi::GetVersion>("rocprofiler_get_version")?;
        get_version(&raw mut major, &raw mut minor, &raw mut patch);
    }
    let version = format!("{major}.{minor}.{patch}");
    let problem = match (major, minor) {
        (0, 6..) | (1, _) => return Ok(version),
        (0, _) => "is too old: ROCm 6.4 or later is needed",
        _ => "is newer than this program knows: ROCm 6.4 and 7.x work",
    };
    Err(GapKind::Unsupported.because(format!("rocprofiler-sdk {version} {problem}")))
}

fn resolve(library: &Loaded) -> Result<Functions, Gap> {
    // SAFETY: the type of each field follows the SDK's headers, for the versions let through.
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
    if let Some((sdk, wanted, _)) = SETUP.take() {
        let gpus = sdk.gpus(&wanted);
        SETUP.set(Some((sdk, wanted, gpus)));
    }
    0
}

extern "C" fn service(context: u64, _agent: u64, set_config: abi::SetConfig, _: Data) {
    let (config, _) = CONFIG.get();
    // SAFETY: the SDK passed this function for this very call.
    CONFIG.set((config, Some(unsafe { set_config(context, config) })));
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
            // SAFETY: the SDK passes an array of `count` items, and `data` is the `visit` below.
            unsafe {
                std::slice::from_raw_parts(items, count).iter().for_each(&mut *data.cast::<F>())
            };
        }
        SUCCESS
    }
    call(visitor::<Key, Item, F>, (&raw mut visit).cast())
}
