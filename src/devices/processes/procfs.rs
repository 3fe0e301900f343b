//! Describes processes from `/proc`, which may be of another pid namespace than the driver's pids.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{Dir, Mode, OFlags, PROC_SUPER_MAGIC};

use super::cgroup::Membership;
use super::listing::Listing;
use super::pods::PodNames;
use crate::model::ProcessInfo;
use crate::model::display::printable;
use crate::os::process::{start_time, stat_field};
use crate::os::shortage::{note, optional};
use crate::os::sysfs::{numbers, text, value_of};

const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";
const MAX_COMMAND_BYTES: u64 = 256;
const MAX_NAME_CHARS: usize = 64;
const MAX_MAPS_BYTES: u64 = 16 << 20;
/// In `stat`, counted from the field after the command's name.
const FLAGS_FIELD: usize = 6;
const KERNEL_THREAD_FLAG: u64 = 0x0020_0000;

pub struct Procfs {
    root: PathBuf,
    /// It is a mounted procfs, rather than a copy of one.
    is_live: bool,
    /// Its pids are the host's, which are the ones that drivers report.
    pub(super) has_host_pids: bool,
    /// Its pids are the ones that our own system calls use.
    pub has_our_pids: bool,
    has_kernel_threads: bool,
    listing: RefCell<Listing>,
    user_names: HashMap<u32, Option<String>>,
    pod_names: PodNames,
}

impl Procfs {
    pub fn under(root: &Path) -> Self {
        let proc = root.join("proc");
        let is_live = rustix::fs::statfs(&proc).is_ok_and(|fs| fs.f_type == PROC_SUPER_MAGIC);
        // A copied tree is taken to be the host's. Only the host's namespace has kernel threads.
        let namespace = proc.join("self/ns/pid").read_link();
        let flags = stat_field::<u64>(&proc.join("2"), FLAGS_FIELD);
        let has_kernel_threads = flags.is_some_and(|flags| flags & KERNEL_THREAD_FLAG != 0);
        let has_host_pids = has_kernel_threads
            || namespace.map_or(!is_live, |link| link == Path::new(HOST_PID_NAMESPACE));
        // NSpid lists our pid in each namespace, from that of this procfs down to our own.
        let status = text(proc.join("self/status")).unwrap_or_default();
        let depth =
            value_of(&status, "NSpid", ':').map_or(1, |pids| pids.split_whitespace().count());
        let has_our_pids = is_live && proc.join("self").exists() && depth == 1;
        Self {
            root: root.into(),
            is_live,
            has_host_pids,
            has_our_pids,
            has_kernel_threads,
            listing: RefCell::default(),
            user_names: HashMap::new(),
            pod_names: PodNames::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn directory(&self, pid: u32) -> PathBuf {
        self.root.join(format!("proc/{pid}"))
    }

    pub fn pids(&self) -> io::Result<Vec<u32>> {
        let proc = self.root.join("proc");
        if !self.is_live {
            return numbers(&proc);
        }
        Ok(self.listing.borrow_mut().current(&proc, self.has_kernel_threads)?.to_vec())
    }

    /// `None` before Linux 6.2, and in a copied tree.
    pub fn descriptor_count(&self, pid: u32) -> Option<u64> {
        if !self.is_live {
            return None;
        }
        let size = self.directory(pid).join("fd").metadata().ok()?.len();
        (size > 0).then_some(size)
    }

    /// Calls `visit` with the number and the target of each descriptor of a process.
    pub fn visit_descriptors(&self, pid: u32, mut visit: impl FnMut(u32, &[u8])) -> io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = rustix::fs::open(self.directory(pid).join("fd"), flags, Mode::empty());
        let mut entries =
            directory.and_then(Dir::new).map_err(io::Error::from).inspect_err(note)?;
        let mut target = [0; 256];
        while let Some(Ok(entry)) = entries.read() {
            let name = entry.file_name();
            if let Some(number) = name.to_str().ok().and_then(|name| name.parse().ok())
                && let Ok(length) = rustix::fs::readlinkat_raw(entries.fd()?, name, &mut target[..])
            {
                visit(number, &target[..length]);
            }
        }
        Ok(())
    }

    /// For a pid of this procfs.
    pub fn describe(&mut self, pid: u32) -> ProcessInfo {
        let directory = self.directory(pid);
        let started = start_time(&directory).filter(|_| self.has_our_pids);
        let status = text(directory.join("status")).unwrap_or_default();
        let uids = value_of(&status, "Uid", ':');
        let uid = uids.and_then(|uids| uids.split_whitespace().next()?.parse().ok());
        let cgroups = text(directory.join("cgroup")).unwrap_or_default();
        let Membership { job, sluid, container, pod } = Membership::parse(&cgroups);
        let job = job.or_else(|| sluid.map(|sluid| job_number(&directory).unwrap_or(sluid)));
        let name = text(directory.join("comm")).map(|name| sanitize(&name));
        let command = read_command(&directory);
        let user = uid.and_then(|uid| self.user_name(uid));
        let pod_name = pod.as_ref().and_then(|uid| self.pod_names.find(&self.root, uid));
        ProcessInfo { pid, name, command, uid, user, job, container, pod, pod_name, started }
    }

    /// For a pid that the driver of `device` reports. In a container that is a pid of the host, so
    /// the process of the same number here is described only if it uses `device` too.
    pub fn describe_client(&mut self, pid: u32, device: &str) -> ProcessInfo {
        if !self.uses_device(pid, device.as_bytes()).unwrap_or(self.has_host_pids) {
            return ProcessInfo::unknown(pid);
        }
        let info = self.describe(pid);
        // It could still be another client. Without a start time, it can never be sent a signal.
        ProcessInfo { started: info.started.filter(|_| self.has_host_pids), ..info }
    }

    pub(super) fn uses_device(&self, pid: u32, device: &[u8]) -> io::Result<bool> {
        let mut is_open = false;
        self.visit_descriptors(pid, |_, target| is_open |= target.ends_with(device))?;
        Ok(is_open || self.has_mapped(pid, device))
    }

    fn has_mapped(&self, pid: u32, device: &[u8]) -> bool {
        let Some(maps) = optional(File::open(self.directory(pid).join("maps"))) else {
            return false;
        };
        let lines = BufReader::new(maps.take(MAX_MAPS_BYTES)).split(b'\n');
        lines.map_while(Result::ok).any(|line| line.ends_with(device))
    }

    fn user_name(&mut self, uid: u32) -> Option<String> {
        let from_passwd = || {
            text(self.root.join("etc/passwd"))?.lines().find_map(|line| {
                let mut fields = line.split(':');
                let name = fields.next()?;
                (fields.nth(1)?.parse() == Ok(uid)).then(|| sanitize(name))
            })
        };
        // A cluster's users are usually in a directory service, which knows only the local uids.
        let from_service = || {
            let user = if self.has_our_pids { uzers::get_user_by_uid(uid) } else { None };
            user.map(|user| sanitize(&user.name().to_string_lossy()))
        };
        self.user_names.entry(uid).or_insert_with(|| from_passwd().or_else(from_service)).clone()
    }
}

/// From the process's environment, which only its owner and root can read.
fn job_number(process: &Path) -> Option<String> {
    let environment = text(process.join("environ"))?;
    let number = environment.split('\0').find_map(|entry| entry.strip_prefix("SLURM_JOB_ID="))?;
    number.parse::<u64>().ok().map(|number| number.to_string())
}

fn read_command(process: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = optional(File::open(process.join("cmdline")))?;
    file.take(MAX_COMMAND_BYTES).read_to_end(&mut bytes).ok()?;
    let words = String::from_utf8_lossy(&bytes).replace('\0', " ");
    Some(printable(words.trim()).into_owned()).filter(|command| !command.is_empty())
}

fn sanitize(name: &str) -> String {
    printable(name).chars().take(MAX_NAME_CHARS).collect()
}
