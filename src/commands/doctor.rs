use super::Setup;
use crate::doctor::examine;
use crate::error::Failure;
use crate::export::Format;

/// Returns whether nothing failed.
pub fn run(setup: &mut Setup) -> Result<bool, Failure> {
    setup.refuse_demo("doctor")?;
    setup.check_format(Format::Text)?;
    let destination = setup.destination()?;
    let survey = setup.plan.open_sampler()?.survey();
    setup.report("doctor", examine(&setup.plan.world, &survey), &destination)
}
