mod checks;
mod profilers;

use self::checks::examine;
use super::Setup;
use crate::formats::Format;
use crate::model::Failure;

/// Returns whether nothing failed.
pub fn run(setup: &mut Setup) -> Result<bool, Failure> {
    setup.refuse_demo("doctor")?;
    setup.check_format(Format::Text)?;
    let destination = setup.destination()?;
    let survey = setup.plan.open_sampler()?.survey();
    setup.report("doctor", examine(&setup.plan.world, &survey), &destination)
}
