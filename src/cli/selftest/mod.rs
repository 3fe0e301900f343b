mod checks;
mod cpu;

use self::checks::{OwnKernel, examine};
use super::Setup;
use super::args::SelftestOptions;
use crate::formats::Format;
use crate::model::Failure;

/// Returns whether something passed and nothing failed.
pub fn run(setup: &mut Setup, options: &SelftestOptions) -> Result<bool, Failure> {
    setup.refuse_demo("selftest")?;
    setup.check_format(Format::Text)?;
    let destination = setup.destination()?;
    let own = options.code_object.clone().zip(options.kernel.clone());
    let own = own.map(|(source, name)| OwnKernel { source, name });
    let survey = setup.plan.open_sampler()?.survey();
    let checks = examine(&setup.plan.world, &survey, own.as_ref(), setup.options.force)?;
    setup.report("selftest", checks, &destination)
}
