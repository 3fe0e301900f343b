//! The hidden command that runs one service for a parent process.

use crate::devices::amd::{events, hsa, rocprofiler, xgmi};
use crate::devices::nvidia::cupti;
use crate::devices::stacks;
use crate::model::Error;
use crate::sampler::worker::{serve, serve_counters};

pub fn run(service: &str, arguments: &[String]) -> Result<(), Error> {
    let served = match service {
        rocprofiler::SERVICE => serve_counters(|| rocprofiler::load(arguments)),
        xgmi::SERVICE => serve_counters(xgmi::load),
        cupti::SERVICE => serve_counters(cupti::load),
        hsa::SERVICE => serve(|| hsa::load(arguments)),
        events::SERVICE => serve(|| events::load(arguments)),
        stacks::SERVICE => stacks::serve(),
        _ => Err(std::io::Error::other(format!("there is no service '{service}'"))),
    };
    served.map_err(|error| Error::io("serve as a worker", error))
}
