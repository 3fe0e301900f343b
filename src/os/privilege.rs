//! What a binary that is setuid, or has file capabilities, may do for whoever runs it.
//!
//! It is the caller in all but a few capabilities, which are for reading, and which no program
//! that it starts inherits.
#![allow(unsafe_code)]

use std::path::PathBuf;
use std::{env, io};

use rustix::process::{geteuid, getgid, getuid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_keep_capabilities,
    set_thread_res_gid, set_thread_res_uid,
};

/// What a parent tells its workers. None of these names a file.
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

/// Must come before any thread is started: these calls change only the calling one.
pub fn shed() -> io::Result<()> {
    if !is_privileged() {
        return Ok(());
    }
    let (user, group) = (getuid(), getgid());
    // Setuid grants everything, and so does not say that more than counters was meant.
    let useful = match geteuid() == user {
        true => CapabilitySet::PERFMON | CapabilitySet::SYS_PTRACE | CapabilitySet::SYS_ADMIN,
        false => CapabilitySet::PERFMON,
    };
    let kept = capabilities(None)?.permitted & useful;
    set_keep_capabilities(true)?;
    set_thread_res_gid(group, group, group)?;
    set_thread_res_uid(user, user, user)?;
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
    )?)
}

/// Vendors' libraries load plug-ins that many variables name, so a privileged worker keeps almost
/// none. It must come before any thread is started.
pub fn clear_environment_of_worker() {
    let foreign = env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| !WORKER_VARIABLES.iter().any(|own| name == own));
    if is_privileged() {
        for name in
            Vec::from_iter(foreign).iter().filter(|name| !name.as_encoded_bytes().contains(&b'='))
        {
            // SAFETY: there is no other thread yet, which could be reading the environment.
            unsafe { env::remove_var(name) };
        }
    }
}
