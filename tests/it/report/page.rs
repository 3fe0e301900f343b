//! The HTML report, in real Chromium.

use std::process::Command;

use serde_json::{Value, json};

use super::recorded;
use crate::support::{Machine, Run, need_program};

const NAME: &str = "<img src=x onerror=alert(1)>|@all";
/// The report allows no script, so a page around it takes its measures, at a phone's width.
const FRAME: &str = r#"<iframe src="run.html" width="360" onload="
    const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const luminance = getComputedStyle(page.body).backgroundColor.match(/\d+/)[0];
    document.write(JSON.stringify({
        overflows: page.documentElement.scrollWidth > 360,
        fetches: this.contentWindow.performance.getEntriesByType('resource').length + all('img, script, [src], [href]').length,
        is_light: luminance > 128,
        sections: all('h2').map(it => it.textContent),
        marks: all('.lane .marked').map(it => it.textContent.length),
        chart_edges: [...new Set(all('.chart, .lane').map(it => JSON.stringify([it.getBoundingClientRect().left, it.getBoundingClientRect().right])))].length,
        lines: all('.chart .line').filter(it => it.getBBox().width > 900).length > 8,
    }));
    document.close()"></iframe>"#;

#[test]
fn the_page_fits_a_phone_fetches_nothing_and_keeps_names_as_text() {
    let Some(chromium) = need_program("chromium") else { return };
    let scratch = Machine::empty();
    let flags = "--demo=problems --stacks --preset roofline";
    let file = recorded(&scratch, "run.rec", flags, &format!("$TOP mark '{NAME}'; sleep 3.5"));
    let page = scratch.path().join("run.html");
    Run::new("report --output").arg(&page).arg(&file).text();
    scratch.write("frame.html", FRAME);
    let browser = |flags: &[&str], target: &str| {
        let mut browser = Command::new(&chromium);
        browser.args(["--headless", "--no-sandbox", "--allow-file-access-from-files"]).args(flags);
        browser.arg(format!("--user-data-dir={}/profile", scratch.path().display()));
        let output = browser.arg(target).current_dir(scratch.path()).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    for (scheme, is_light) in [("preferredColorScheme=1", true), ("preferredColorScheme=0", false)]
    {
        let dom = browser(&["--dump-dom", &format!("--blink-settings={scheme}")], "frame.html");
        let seen: Value =
            serde_json::from_str(&dom[dom.find('{').unwrap()..=dom.rfind('}').unwrap()]).unwrap();
        let sections = [
            "Findings",
            "Totals",
            "Over time",
            "Phases",
            "GPUs",
            "Roofline",
            "Python stacks",
            "Notes",
        ];
        let expected = json!({"overflows": false, "fetches": 0, "is_light": is_light, "sections": sections,
                              "marks": [NAME.len()], "chart_edges": 1, "lines": true});
        assert_eq!(seen, expected);
    }
    browser(&["--print-to-pdf=run.pdf"], "run.html");
    assert!(std::fs::read(scratch.path().join("run.pdf")).unwrap().starts_with(b"%PDF"));

    let markdown = Run::new("report --format markdown").arg(&file).text();
    assert!(markdown.contains("| \\<img src=x onerror=alert(1)\\>\\|@\u{2060}all |"), "{markdown}");
}
