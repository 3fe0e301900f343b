//! The hidden command that runs one vendor's library for a parent process.

use crate::devices::amd::{self, hsa, rocprofiler, xgmi};
use crate::devices::nvidia::cupti;
use crate::model::{Error, GapKind};
use crate::sampler::worker;

pub fn run(service: &str, arguments: &[String]) -> Result<(), Error> {
    let load = || match service {
        xgmi::WORKER => xgmi::load_library(),
        hsa::WORKER => hsa::load(arguments),
        cupti::WORKER => cupti::load(),
        amd::EVENT_WORKER => amd::load_event_stream(arguments),
        rocprofiler::WORKER => rocprofiler::load_sdk(arguments),
        _ => Err(GapKind::Unsupported.because("the worker knows no such library")),
    };
    worker::serve(load).map_err(|error| Error::io("serve as a worker", error))
}
