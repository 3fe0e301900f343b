use super::Setup;
use crate::doctor::examine;
use crate::error::Failure;
use crate::export::{Checklist, Format};

/// Returns whether nothing failed.
pub fn run(setup: &Setup) -> Result<bool, Failure> {
    setup.refuse_demo("doctor")?;
    let destination = setup.destination()?;
    let survey = setup.open_sampler(setup.interval)?.survey();
    let checklist = Checklist::new(examine(&setup.root(), &survey, &setup.smi()));
    destination.write(&checklist.render(setup.format(Format::Text))).map(|()| checklist.passed)
}
