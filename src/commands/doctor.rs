use super::Setup;
use crate::doctor::examine;
use crate::error::Failure;

/// Returns whether nothing failed.
pub fn run(setup: &mut Setup) -> Result<bool, Failure> {
    setup.refuse_demo("doctor")?;
    let destination = setup.destination()?;
    let survey = setup.open_sampler(setup.interval)?.survey();
    setup.report("doctor", examine(&setup.world(), &survey), &destination)
}
