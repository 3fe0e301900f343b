//! Checks as JUnit XML, which CI systems display.

use crate::model::display::printable;
use crate::model::{Check, Status};

pub fn junit(suite: &str, checks: &[Check]) -> Vec<u8> {
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    let (tests, failures, skipped) = (checks.len(), count(Status::Fail), count(Status::Skipped));
    let mut xml = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
         <testsuite name=\"rocount-top {}\" tests=\"{tests}\" failures=\"{failures}\" skipped=\"{skipped}\">\n",
        escaped(suite)
    );
    for check in checks {
        let detail = escaped(
            &[check.detail.clone()]
                .into_iter()
                .chain(check.fix.clone())
                .collect::<Vec<_>>()
                .join("; "),
        );
        let outcome = match check.status {
            Status::Fail => format!("<failure message=\"{detail}\"/>"),
            Status::Skipped => format!("<skipped message=\"{detail}\"/>"),
            Status::Pass | Status::Warning => format!("<system-out>{detail}</system-out>"),
        };
        let [class, name] = [check.agent.as_deref().unwrap_or(suite), &check.name].map(escaped);
        xml += &format!("<testcase classname=\"{class}\" name=\"{name}\">{outcome}</testcase>\n");
    }
    (xml + "</testsuite>\n</testsuites>\n").into_bytes()
}

fn escaped(text: &str) -> String {
    let entities = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\"", "&quot;"),
        ("\u{fffe}", "?"),
        ("\u{ffff}", "?"),
    ];
    entities.iter().fold(printable(text).into_owned(), |text, (from, to)| text.replace(from, to))
}
