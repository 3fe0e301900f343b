//! Takes the names of the host and of people out of `doctor`'s results.

use std::env;

use crate::model::Check;

/// Paths that begin like this are the same on every machine.
const SYSTEM_PATHS: [&str; 9] = [
    "/dev/kfd",
    "/dev/dri",
    "/sys",
    "/proc/",
    "/opt/rocm",
    "/lib",
    "/usr/lib",
    "/usr/bin/",
    "/usr/local/cuda",
];
const UUID_PREFIXES: [&str; 2] = ["GPU-", "MIG-"];
const OMITTED: &str = "...";

pub struct Redactor {
    /// The parts of the host's name and of the user's.
    private_words: Vec<String>,
}

impl Redactor {
    pub fn for_this_machine() -> Self {
        let mut names = vec![rustix::system::uname().nodename().to_string_lossy().into_owned()];
        names.extend(uzers::get_current_username().map(|name| name.to_string_lossy().into_owned()));
        names.extend(["USER", "SUDO_USER"].into_iter().flat_map(env::var));
        Self::of(&names)
    }

    fn of(names: &[String]) -> Self {
        let words = names.iter().flat_map(|name| name.split(ends_word));
        // Nobody is called root, and the messages use that word. Numbers are in every version.
        let is_private = |word: &&str| *word != "root" && word.contains(char::is_alphabetic);
        Self { private_words: words.filter(is_private).map(String::from).collect() }
    }

    pub fn check(&self, check: &Check) -> Check {
        Check {
            name: check.name.clone(),
            agent: check.agent.clone(),
            status: check.status,
            detail: self.text(&check.detail),
            fix: check.fix.as_deref().map(|fix| self.text(fix)),
        }
    }

    pub fn text(&self, text: &str) -> String {
        let mut redacted = String::new();
        for piece in without_directories(text).split_inclusive(ends_word) {
            let word = piece.trim_end_matches(ends_word);
            let is_private = self.private_words.iter().any(|private| private == word)
                || UUID_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
            redacted += if is_private { OMITTED } else { word };
            redacted += &piece[word.len()..];
        }
        redacted
    }
}

fn ends_word(c: char) -> bool {
    !c.is_alphanumeric() && c != '-' && c != '_'
}

/// Leaves only the file's name of a path that is not the system's. A path may hold blanks, so all up
/// to the last slash goes.
fn without_directories(text: &str) -> String {
    let mut start = 0;
    for word in text.split_inclusive([' ', '\'', '`', '(']) {
        if let Some(end) = text.rfind('/')
            && word.contains('/')
            && !SYSTEM_PATHS.iter().any(|path| word.starts_with(path))
        {
            return format!("{}{OMITTED}{}", &text[..start], &text[end..]);
        }
        start += word.len();
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_go_and_versions_stay() {
        let redactor = Redactor::of(&["node-7.lab.example", "ann", "root"].map(String::from));
        let cases = [
            ("setcap cap_perfmon+ep '/home/Bo Li/bin/top'", "setcap cap_perfmon+ep '.../top'"),
            ("1.0.0 in /scratch/bo/lib/libsdk.so.1", "1.0.0 in .../libsdk.so.1"),
            ("bo/tree/dev/kfd does not exist", ".../kfd does not exist"),
            ("ann cannot reach node-7: GPU-0f6a-3c", "... cannot reach ...: ..."),
            ("/opt/rocm-7.1/lib/a.so needs root", "/opt/rocm-7.1/lib/a.so needs root"),
        ];
        for (text, expected) in cases {
            assert_eq!(redactor.text(text), expected);
        }
    }
}
