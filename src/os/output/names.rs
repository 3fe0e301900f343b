//! `%h` and `%j` in the name of an output, so that each host and job of a cluster gets its own.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::model::InputError;

/// `%%h` and `%%j` stand for those letters after a percent sign. Any other `%` stays as it is.
pub fn expand(path: &Path) -> Result<PathBuf, InputError> {
    let mut name = Vec::new();
    let mut rest = path.as_os_str().as_bytes();
    loop {
        let (part, after) = match rest {
            [] => return Ok(OsString::from_vec(name).into()),
            [b'%', b'%', letter @ (b'h' | b'j'), after @ ..] => (vec![b'%', *letter], after),
            [b'%', b'h', after @ ..] => (one_component(&host()), after),
            [b'%', b'j', after @ ..] => {
                let unset = |_| format!("{} has %j, but SLURM_JOB_ID is not set", path.display());
                (one_component(&env::var("SLURM_JOB_ID").map_err(unset)?), after)
            }
            [byte, after @ ..] => (vec![*byte], after),
        };
        name.extend(part);
        rest = after;
    }
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

fn one_component(text: &str) -> Vec<u8> {
    text.trim().replace('/', "_").into_bytes()
}
