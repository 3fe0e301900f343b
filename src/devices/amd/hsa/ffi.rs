//! Safe calls into the HSA runtime. Raw pointers and status codes end here.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::CString;
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use super::abi::{self, Functions, PacketBody, Pointer, Status};
use crate::devices::amd::rocm::{load_hsa_runtime, rocm_directories};
use crate::devices::amd::runtime_failure;
use crate::model::{Gap, GapKind, PciAddress};
use crate::os::library::c_text;

/// On the runtime's clock, this is a tenth of a second at most.
const WAIT_STEP_TICKS: u64 = 10_000_000;

/// The started runtime. All that was made in it is undone, in reverse, before it shuts down.
struct Runtime {
    calls: Functions,
    undo: RefCell<Vec<Undo>>,
}

type Undo = Box<dyn FnOnce(&Functions) -> Status>;
type GetInfo = unsafe extern "C" fn(u64, u32, Pointer) -> Status;

impl Runtime {
    fn check(&self, doing: &str, status: Status) -> Result<(), Gap> {
        if status == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: `text` outlives the call, and is left null or set to a static string.
        let meaning = unsafe {
            (self.calls.status_string)(status, &raw mut text);
            c_text(text)
        };
        Err(GapKind::Error.because(format!("HSA could not {doing}: {meaning} ({status:#x})")))
    }

    /// Calls `make` with an out pointer, and notes how to undo what it made.
    fn make<T: Copy + 'static>(
        &self,
        doing: &str,
        mut made: T,
        make: impl FnOnce(&Functions, *mut T) -> Status,
        undo: impl FnOnce(&Functions, T) -> Status + 'static,
    ) -> Result<T, Gap> {
        self.check(doing, make(&self.calls, &raw mut made))?;
        self.undo.borrow_mut().push(Box::new(move |calls| undo(calls, made)));
        Ok(made)
    }

    /// # Safety
    /// `handle` must be of the kind that `get` takes, and `attribute` at most eight bytes long.
    unsafe fn info(&self, get: GetInfo, handle: u64, attribute: u32) -> Result<u64, Gap> {
        let mut value = 0_u64;
        // SAFETY: the caller vouches for the handle, and that `value` is large enough.
        let status = unsafe { get(handle, attribute, (&raw mut value).cast()) };
        self.check("answer a query", status).map(|()| value)
    }

    fn allocate(&self, pool: u64, bytes: usize) -> Result<Pointer, Gap> {
        self.make(
            "allocate memory",
            null_mut(),
            // SAFETY: the pool came from the runtime.
            |calls, out| unsafe { (calls.amd_memory_pool_allocate)(pool, bytes, 0, out) },
            // SAFETY: it was allocated above, and is freed once.
            |calls, memory| unsafe { (calls.amd_memory_pool_free)(memory) },
        )
    }

    /// The agent's first pool for global allocations that has `flag`.
    fn pool(&self, agent: u64, flag: u64) -> Result<u64, Gap> {
        // SAFETY: the agent came from the runtime, and `handles` pairs the callback with its data.
        let pools = handles(|visit, data| unsafe {
            (self.calls.amd_agent_iterate_memory_pools)(agent, visit, data)
        });
        let get = self.calls.amd_memory_pool_get_info;
        // SAFETY: the pool came from the runtime, and these attributes have at most four bytes.
        let is_suitable = |&pool: &u64| unsafe {
            self.info(get, pool, abi::POOL_SEGMENT) == Ok(abi::SEGMENT_GLOBAL)
                && self.info(get, pool, abi::POOL_ALLOCATES) == Ok(1)
                && self.info(get, pool, abi::POOL_FLAGS).is_ok_and(|flags| flags & flag != 0)
        };
        let pool = pools.into_iter().find(is_suitable);
        pool.ok_or_else(|| GapKind::Error.because("HSA offers no suitable memory"))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        for undo in self.undo.take().into_iter().rev() {
            undo(&self.calls);
        }
        // SAFETY: it was started once, and nothing that was made in it is left.
        unsafe { (self.calls.shut_down)() };
    }
}

/// Collects the handles that one of the runtime's `iterate` functions visits.
fn handles(iterate: impl FnOnce(abi::Visitor, Pointer) -> Status) -> Vec<u64> {
    unsafe extern "C" fn push(handle: u64, list: Pointer) -> Status {
        // SAFETY: `list` is the vector below.
        unsafe { (*list.cast::<Vec<u64>>()).push(handle) };
        0
    }
    let mut list = Vec::new();
    iterate(push, (&raw mut list).cast());
    list
}

pub struct Gpu {
    runtime: Rc<Runtime>,
    agent: u64,
    cpu: u64,
    pub library: PathBuf,
}

impl Gpu {
    pub fn open(address: PciAddress) -> Result<Self, Gap> {
        let library = load_hsa_runtime(&rocm_directories())?;
        let calls = Functions::resolve(&library)?;
        // SAFETY: it takes no arguments.
        let status = unsafe { (calls.init)() };
        if status != 0 {
            return Err(runtime_failure(status));
        }
        let runtime = Rc::new(Runtime { calls, undo: RefCell::default() });
        // SAFETY: `handles` pairs the callback with its data.
        let agents = handles(|visit, data| unsafe { (runtime.calls.iterate_agents)(visit, data) });
        // SAFETY: the agents came from the runtime, and the attributes below have four bytes.
        let has = |agent, attribute, value: u64| unsafe {
            runtime.info(runtime.calls.agent_get_info, agent, attribute) == Ok(value)
        };
        let cpu = agents.iter().find(|&&agent| has(agent, abi::AGENT_DEVICE, abi::DEVICE_CPU));
        let gpu = agents.iter().find(|&&agent| {
            has(agent, abi::AGENT_DEVICE, abi::DEVICE_GPU)
                && has(agent, abi::AGENT_LOCATION, address.location.into())
                && has(agent, abi::AGENT_DOMAIN, address.domain.into())
        });
        let (Some(&cpu), Some(&agent)) = (cpu, gpu) else {
            let cause = format!("the HSA runtime does not list {address}");
            return Err(GapKind::Unsupported.because(cause));
        };
        Ok(Self { runtime, agent, cpu, library: library.file() })
    }

    /// Video memory with `word` in every four bytes.
    pub fn buffer(&self, bytes: usize, word: u32) -> Result<Buffer, Gap> {
        let pool = self.runtime.pool(self.agent, abi::POOL_COARSE_GRAINED)?;
        let memory = self.runtime.allocate(pool, bytes)?;
        // SAFETY: the allocation holds that many words.
        let status = unsafe { (self.runtime.calls.amd_memory_fill)(memory, word, bytes / 4) };
        self.runtime.check("fill a buffer", status)?;
        Ok(Buffer { runtime: self.runtime.clone(), memory, bytes })
    }

    /// Loads and freezes a code object, and looks up one kernel's descriptor.
    pub fn load(&self, code_object: &[u8], symbol: &str) -> Result<LoadedKernel, Gap> {
        let runtime = &self.runtime;
        let calls = &runtime.calls;
        let name = CString::new(symbol)
            .map_err(|_| GapKind::Error.because("the kernel's name holds a NUL"))?;
        let code: &[u8] = code_object.to_vec().leak();
        let reader = runtime.make(
            "read the code object",
            0,
            // SAFETY: the bytes were leaked, so they outlive the reader.
            |calls, out| unsafe {
                (calls.code_object_reader_create_from_memory)(code.as_ptr(), code.len(), out)
            },
            // SAFETY: the executable, which was made later, is gone by then.
            |calls, reader| unsafe { (calls.code_object_reader_destroy)(reader) },
        )?;
        let executable = runtime.make(
            "create an executable",
            0,
            // SAFETY: the options may be null.
            |calls, out| unsafe {
                let create = calls.executable_create_alt;
                create(abi::PROFILE_FULL, abi::ROUNDING_DEFAULT, null(), out)
            },
            // SAFETY: the queue, which was made later, is gone by then.
            |calls, executable| unsafe { (calls.executable_destroy)(executable) },
        )?;
        let mut handle = 0;
        // SAFETY: all handles came from the runtime, and each pointer outlives its call or may be
        // null. The symbol's attributes have at most eight bytes.
        unsafe {
            let load = calls.executable_load_agent_code_object;
            let status = load(executable, self.agent, reader, null(), null_mut());
            runtime.check("load the code object", status)?;
            let status = (calls.executable_freeze)(executable, null());
            runtime.check("freeze the executable", status)?;
            let find = calls.executable_get_symbol_by_name;
            let status = find(executable, name.as_ptr(), &raw const self.agent, &raw mut handle);
            runtime.check("find the kernel", status)?;

            let info =
                |attribute| runtime.info(calls.executable_symbol_get_info, handle, attribute);
            Ok(LoadedKernel {
                runtime: runtime.clone(),
                packet: PacketBody {
                    kernel_object: info(abi::SYMBOL_KERNEL_OBJECT)?,
                    group_segment_size: info(abi::SYMBOL_GROUP_SIZE)? as u32,
                    private_segment_size: info(abi::SYMBOL_PRIVATE_SIZE)? as u32,
                    ..PacketBody::default()
                },
                kernarg_size: info(abi::SYMBOL_KERNARG_SIZE)? as usize,
                kernarg_alignment: info(abi::SYMBOL_KERNARG_ALIGNMENT)?.max(1) as usize,
                queue: null_mut(),
            })
        }
    }
}

pub struct Buffer {
    runtime: Rc<Runtime>,
    memory: Pointer,
    bytes: usize,
}

impl Buffer {
    pub fn address(&self) -> u64 {
        self.memory.addr() as u64
    }

    /// Writes as many of `items` as fit.
    pub fn write(&self, items: &[u64]) -> Result<(), Gap> {
        let (from, bytes) = (items.as_ptr().cast_mut().cast(), size_of_val(items).min(self.bytes));
        // SAFETY: both sides have that many bytes, and the runtime only reads the host's.
        let status = unsafe { (self.runtime.calls.memory_copy)(self.memory, from, bytes) };
        self.runtime.check("write a buffer", status)
    }

    pub fn read(&self) -> Result<Vec<u64>, Gap> {
        let mut items = vec![0_u64; self.bytes / size_of::<u64>()];
        let (bytes, to) = (size_of_val(&items[..]), items.as_mut_ptr().cast());
        // SAFETY: both sides have that many bytes, and only the runtime touches the GPU's.
        let status = unsafe { (self.runtime.calls.memory_copy)(to, self.memory, bytes) };
        self.runtime.check("read a buffer", status).map(|()| items)
    }
}

pub struct LoadedKernel {
    runtime: Rc<Runtime>,
    packet: PacketBody,
    pub kernarg_size: usize,
    kernarg_alignment: usize,
    /// Null until it is bound, and again once a dispatch has hung.
    queue: *mut abi::Queue,
}

impl LoadedKernel {
    /// Gives it its arguments, its shape, a queue and a signal.
    pub fn bind(
        &mut self,
        gpu: &Gpu,
        arguments: &[u8],
        work_items: u32,
        workgroup: u16,
    ) -> Result<(), Gap> {
        let runtime = &self.runtime;
        let calls = &runtime.calls;
        let pool = runtime.pool(gpu.cpu, abi::POOL_FOR_KERNARGS)?;
        let memory = runtime.allocate(pool, arguments.len() + self.kernarg_alignment)?;
        let start = memory.map_addr(|address| address.next_multiple_of(self.kernarg_alignment));
        // SAFETY: this is host memory, with room for the arguments after any alignment.
        let status = unsafe {
            start.cast::<u8>().copy_from(arguments.as_ptr(), arguments.len());
            (calls.amd_agents_allow_access)(1, &raw const gpu.agent, null(), memory)
        };
        runtime.check("share the arguments", status)?;
        self.packet.completion_signal = runtime.make(
            "create a signal",
            0,
            // SAFETY: no consumers are listed.
            |calls, out| unsafe { (calls.signal_create)(1, 0, null(), out) },
            // SAFETY: the queue, which was made later, is gone by then.
            |calls, signal| unsafe { (calls.signal_destroy)(signal) },
        )?;
        // SAFETY: the agent came from the runtime, and the attribute has four bytes.
        let size =
            unsafe { runtime.info(calls.agent_get_info, gpu.agent, abi::AGENT_QUEUE_MIN_SIZE) }?
                as u32;
        self.queue = runtime.make(
            "create a queue",
            null_mut(),
            // SAFETY: the callback and its data may be null.
            |calls, out| unsafe {
                let create = calls.queue_create;
                let kind = abi::QUEUE_SINGLE_PRODUCER;
                create(gpu.agent, size, kind, null_mut(), null_mut(), u32::MAX, u32::MAX, out)
            },
            // SAFETY: it was created above, and is destroyed once.
            |calls, queue| unsafe { (calls.queue_destroy)(queue) },
        )?;
        self.packet.grid = [work_items, 1, 1];
        self.packet.workgroup = [workgroup, 1, 1];
        self.packet.kernarg_address = start.addr() as u64;
        Ok(())
    }

    pub fn dispatch(&mut self, timeout: Duration) -> Result<(), Gap> {
        let seconds = timeout.as_secs();
        let hung =
            || GapKind::Error.because(format!("the kernel did not finish within {seconds}s"));
        let calls = &self.runtime.calls;
        let signal = self.packet.completion_signal;
        let deadline = Instant::now() + timeout;
        // SAFETY: the queue is live or null. Each dispatch is waited for, so the slot is free, and
        // the GPU reads it only once its header has been stored.
        unsafe {
            let queue = self.queue.as_ref().ok_or_else(hung)?;
            (calls.signal_store_screlease)(signal, 1);
            let index = (calls.queue_add_write_index_relaxed)(queue, 1);
            let slot = queue.packets.add((index % u64::from(queue.size.max(1))) as usize);
            (*slot).body = self.packet;
            AtomicU32::from_ptr(&raw mut (*slot).header_and_setup)
                .store(abi::HEADER_AND_SETUP, Ordering::Release);
            (calls.signal_store_screlease)(queue.doorbell, index as i64);
        }
        let wait = calls.signal_wait_scacquire;
        // SAFETY: the signal is live. The wait may end early, hence the loop.
        while unsafe { wait(signal, abi::CONDITION_LESS, 1, WAIT_STEP_TICKS, abi::WAIT_BLOCKED) }
            >= 1
        {
            if Instant::now() > deadline {
                self.queue = null_mut();
                return Err(hung());
            }
        }
        Ok(())
    }
}
