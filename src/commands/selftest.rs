use super::Setup;
use crate::cli::SelftestOptions;
use crate::error::Failure;
use crate::selftest::{OwnKernel, examine};

/// Returns whether something passed and nothing failed.
pub fn run(setup: &mut Setup, options: &SelftestOptions) -> Result<bool, Failure> {
    setup.refuse_demo("selftest")?;
    let destination = setup.destination()?;
    let own = options.code_object.clone().zip(options.kernel.clone());
    let own = own.map(|(source, name)| OwnKernel { source, name });
    let survey = setup.open_sampler(setup.interval)?.survey();
    let checks = examine(&setup.world(), &survey, own.as_ref(), setup.options.force)?;
    setup.report("selftest", checks, &destination)
}
