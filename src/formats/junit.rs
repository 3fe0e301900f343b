//! Checks as JUnit XML, which CI systems display.

use crate::model::display::printable;
use crate::model::{Check, Status};

pub fn junit(suite: &str, checks: &[Check]) -> Vec<u8> {
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let tests = checks.len();
    let failures = count(Status::Fail);
    let skipped = count(Status::Skipped);
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
         <testsuite name=\"rocount-top {}\" tests=\"{tests}\" failures=\"{failures}\" skipped=\"{skipped}\">\n",
        escaped(suite)
    );
    for check in checks {
        let detail = match &check.fix {
            Some(fix) => escaped(&format!("{}; {fix}", check.detail)),
            None => escaped(&check.detail),
        };
        let outcome = match check.status {
            Status::Fail => format!("<failure message=\"{detail}\"/>"),
            Status::Skipped => format!("<skipped message=\"{detail}\"/>"),
            Status::Pass | Status::Warning => format!("<system-out>{detail}</system-out>"),
        };
        let class = escaped(check.agent.as_deref().unwrap_or(suite));
        let name = escaped(&check.name);
        xml += &format!("<testcase classname=\"{class}\" name=\"{name}\">{outcome}</testcase>\n");
    }
    (xml + "</testsuite>\n</testsuites>\n").into_bytes()
}

fn escaped(text: &str) -> String {
    // XML allows these two characters nowhere, not even escaped.
    let text = printable(text).replace(['\u{fffe}', '\u{ffff}'], "?");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
