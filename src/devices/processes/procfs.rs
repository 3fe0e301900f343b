//! Says who a pid is, but only where the pid is sure to mean the process that the driver means.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::fs::{Dir, Mode, OFlags, PROC_SUPER_MAGIC};

use super::cgroup::{Membership, membership};
use crate::model::ProcessInfo;
use crate::model::display::printable;
use crate::os::process::{start_time, stat_field};
use crate::os::sysfs::{numbers, text, value_of};

const FIRST_NAMESPACE: &str = "pid:[4026531836]";
const MAX_COMMAND: u64 = 256;
const MAX_NAME: usize = 64;
const MAX_MAPS: u64 = 16 << 20;
/// Fields of `stat`, counted from the one after the command's name.
const FLAGS: usize = 6;
const KERNEL_THREAD: u64 = 0x0020_0000;
/// Programs rename themselves, and pids are used again.
const DESCRIPTION_PACE: Duration = Duration::from_secs(10);

pub struct Procfs {
    root: PathBuf,
    is_live: bool,
    /// Its pids are those that drivers report.
    is_of_host: bool,
    /// Its pids are those that our own system calls mean.
    is_ours: bool,
    users: HashMap<u32, Option<String>>,
}

impl Procfs {
    pub fn under(root: &Path) -> Self {
        let proc = root.join("proc");
        let is_live = rustix::fs::statfs(&proc).is_ok_and(|fs| fs.f_type == PROC_SUPER_MAGIC);
        let is_first =
            proc.join("self/ns/pid").read_link().map(|ns| ns == Path::new(FIRST_NAMESPACE));
        // Only the first namespace has kernel threads, and a copied tree is of one machine.
        let has_kernel =
            || stat_field(&proc.join("2"), FLAGS).is_some_and(|f| f & KERNEL_THREAD != 0);
        let own_pids = text(proc.join("self/status"))
            .and_then(|status| Some(value_of(&status, "NSpid", ':')?.split_whitespace().count()));
        Self {
            root: root.into(),
            is_live,
            is_of_host: is_first.unwrap_or(!is_live) || has_kernel(),
            is_ours: is_live && proc.join("self").exists() && own_pids.is_none_or(|n| n == 1),
            users: HashMap::new(),
        }
    }

    pub fn directory(&self, pid: u32) -> PathBuf {
        self.root.join(format!("proc/{pid}"))
    }

    pub fn pids(&self) -> Vec<u32> {
        numbers(&self.root.join("proc"))
    }

    /// `None` before Linux 6.2, and in a copied tree.
    pub fn descriptor_count(&self, pid: u32) -> Option<u64> {
        let size = self.is_live.then(|| self.directory(pid).join("fd").metadata())?.ok()?.len();
        (size > 0).then_some(size)
    }

    /// Calls `visit` with each descriptor of a process, and what it is open on.
    pub fn descriptors(&self, pid: u32, mut visit: impl FnMut(u32, &[u8])) -> io::Result<()> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut entries =
            Dir::new(rustix::fs::open(self.directory(pid).join("fd"), flags, Mode::empty())?)?;
        let mut target = [0; 256];
        while let Some(Ok(entry)) = entries.read() {
            let name = entry.file_name();
            let Some(number) = name.to_str().ok().and_then(|name| name.parse().ok()) else {
                continue;
            };
            if let Ok(length) = rustix::fs::readlinkat_raw(entries.fd()?, name, &mut target[..]) {
                visit(number, &target[..length]);
            }
        }
        Ok(())
    }

    /// Whether the process of this pid here is the one that a driver means by it. In a container
    /// the driver's pids are the host's, so the process must be seen to use `device`.
    fn is_client(&self, pid: u32, device: &str) -> bool {
        let mut has_it_open = false;
        match self.descriptors(pid, |_, target| has_it_open |= target.ends_with(device.as_bytes()))
        {
            Ok(()) => has_it_open || self.has_mapped(pid, device),
            Err(_) => self.is_of_host,
        }
    }

    fn has_mapped(&self, pid: u32, device: &str) -> bool {
        File::open(self.directory(pid).join("maps")).is_ok_and(|maps| {
            let mut lines = BufReader::new(maps.take(MAX_MAPS)).split(b'\n').map_while(Result::ok);
            lines.any(|line| line.ends_with(device.as_bytes()))
        })
    }

    /// A process that was found here.
    pub fn task(&mut self, pid: u32) -> ProcessInfo {
        let directory = self.directory(pid);
        let started = start_time(&directory).filter(|_| self.is_ours);
        let status = text(directory.join("status")).unwrap_or_default();
        let uid = value_of(&status, "Uid", ':')
            .and_then(|ids| ids.split_whitespace().next()?.parse().ok());
        let Membership { job, container, pod } =
            membership(&text(directory.join("cgroup")).unwrap_or_default());
        ProcessInfo {
            pid,
            name: text(directory.join("comm")).map(|name| shortened(&name)),
            command: command(&directory),
            uid,
            user: uid.and_then(|uid| self.user(uid)),
            job,
            container,
            pod,
            started,
        }
    }

    /// A process that the driver of `device` lists.
    pub fn client(&mut self, pid: u32, device: &str) -> ProcessInfo {
        if !self.is_client(pid, device) {
            return ProcessInfo::unknown(pid);
        }
        let task = self.task(pid);
        // Two clients of a container may have each other's numbers, which only mixes up names.
        ProcessInfo { started: task.started.filter(|_| self.is_of_host), ..task }
    }

    fn user(&mut self, uid: u32) -> Option<String> {
        let from_file = || {
            text(self.root.join("etc/passwd"))?.lines().find_map(|line| {
                let mut fields = line.split(':');
                let name = fields.next()?;
                (fields.nth(1)?.parse() == Ok(uid)).then(|| shortened(name))
            })
        };
        // A cluster's users are usually in a directory service, which knows only this machine's.
        let from_service = || {
            let user = self.is_ours.then(|| uzers::get_user_by_uid(uid))??;
            Some(shortened(&user.name().to_string_lossy()))
        };
        self.users.entry(uid).or_insert_with(|| from_file().or_else(from_service)).clone()
    }
}

/// Descriptions of processes, each renewed now and then.
#[derive(Default)]
pub struct Described(HashMap<u32, Description>);

struct Description {
    task: Arc<ProcessInfo>,
    made: Duration,
    is_wanted: bool,
}

impl Described {
    pub fn get(
        &mut self,
        pid: u32,
        now: Duration,
        describe: impl FnOnce() -> ProcessInfo,
    ) -> Arc<ProcessInfo> {
        if let Some(known) =
            self.0.get_mut(&pid).filter(|known| now < known.made + DESCRIPTION_PACE)
        {
            known.is_wanted = true;
            return known.task.clone();
        }
        let task = Arc::new(describe());
        self.0.insert(pid, Description { task: task.clone(), made: now, is_wanted: true });
        task
    }

    /// Forgets those that nobody has asked for since the last call.
    pub fn sweep(&mut self) {
        self.0.retain(|_, known| std::mem::take(&mut known.is_wanted));
    }
}

fn command(process: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(process.join("cmdline")).ok()?.take(MAX_COMMAND).read_to_end(&mut bytes).ok()?;
    let words = String::from_utf8_lossy(&bytes).replace('\0', " ");
    Some(printable(words.trim()).into_owned()).filter(|command| !command.is_empty())
}

fn shortened(name: &str) -> String {
    printable(name).chars().take(MAX_NAME).collect()
}
