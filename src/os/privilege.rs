//! What a binary that is setuid, or has file capabilities, may do for whoever runs it.
//!
//! It drops to the caller's user and group, and keeps only the few capabilities that reading
//! counters needs. No program that it starts inherits them.
#![allow(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs, io};

use rustix::process::{DumpableBehavior, geteuid, getgid, getuid, set_dumpable_behavior};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_keep_capabilities,
    set_thread_res_gid, set_thread_res_uid,
};

/// The variables that a privileged worker keeps. None of them names a file.
const WORKER_VARIABLES: [&str; 6] = [
    "ROCOUNT_TOP_CALLER",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "ROCPROFILER_DEVICE_LOCK_AT_START",
    "ROCPROFILER_LOG_LEVEL",
    "RSMI_MUTEX_THREAD_ONLY",
];

/// Whether this process gained rights as it started.
fn is_privileged() -> bool {
    // SAFETY: `getauxval` only reads the process's auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// A path from the environment, unless we hold privileges that the caller lacks.
pub fn chosen_path(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty() && !is_privileged()).map(PathBuf::from)
}

/// Drops privileges. It must run before any thread starts, as it changes only the calling one.
pub fn drop_privileges() -> io::Result<()> {
    if !is_privileged() {
        return Ok(());
    }
    let user = getuid();
    let group = getgid();
    // Setuid grants every capability, so it is no sign that more than counters was intended.
    let useful = if geteuid() == user {
        CapabilitySet::PERFMON | CapabilitySet::SYS_PTRACE | CapabilitySet::SYS_ADMIN
    } else {
        CapabilitySet::PERFMON
    };
    let kept = capabilities(None)?.permitted & useful;
    set_keep_capabilities(true)?;
    set_thread_res_gid(group, group, group)?;
    set_thread_res_uid(user, user, user)?;
    let inheritable = CapabilitySet::empty();
    Ok(set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?)
}

/// Gives up the capabilities that were kept, in a process that only starts the user's command.
/// Returns the variables, such as `LD_LIBRARY_PATH`, that the C library hid because of them.
pub fn become_ordinary() -> Vec<(OsString, OsString)> {
    if !is_privileged() {
        return Vec::new();
    }
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    // Until it is dumpable, its files in /proc are root's.
    if set_capabilities(None, sets).is_ok() {
        let _ = set_dumpable_behavior(DumpableBehavior::Dumpable);
    }
    let original = fs::read("/proc/self/environ").unwrap_or_default();
    let variables = original.split(|&byte| byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
    });
    variables.filter(|(name, _)| env::var_os(name).is_none()).collect()
}

/// Many variables make vendors' libraries load plug-ins, so a privileged worker keeps almost none.
/// It must run before any thread starts.
pub fn clear_environment_of_worker() {
    if !is_privileged() {
        return;
    }
    for (name, _) in env::vars_os() {
        // `remove_var` panics on a name with `=` in it.
        let is_removable = !name.as_encoded_bytes().contains(&b'=');
        if is_removable && !WORKER_VARIABLES.iter().any(|kept| name == *kept) {
            // SAFETY: there is no other thread yet that could be reading the environment.
            unsafe { env::remove_var(name) };
        }
    }
}
