//! Tells the user's code from libraries', and a wait for the GPU from work on the host.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use py_spy::{Frame, StackTrace};
use rustix::fs::{Mode, OFlags};
use serde::Deserialize;

use crate::model::{Activity, CodeLine, MAX_STACK_DEPTH};

const MAX_SOURCE_BYTES: u64 = 4 << 20;
const MAX_KNOWN_LINES: usize = 10_000;
const COMPREHENSIONS: [&str; 4] = ["<genexpr>", "<listcomp>", "<dictcomp>", "<setcomp>"];

#[derive(Deserialize)]
struct Names {
    host_packages: Vec<String>,
    waiting_functions: Vec<String>,
    waiting_calls: Vec<String>,
    copying_calls: Vec<String>,
}

static NAMES: LazyLock<Names> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/python.toml")).expect("python.toml is valid")
});

#[derive(Debug, PartialEq)]
enum Author<'a> {
    User,
    Python,
    Package(&'a str),
}

fn author(path: &str) -> Author<'_> {
    let installed = ["/site-packages/", "/dist-packages/"].map(|folder| path.rsplit_once(folder));
    if let Some((_, inside)) = installed.into_iter().flatten().next() {
        return Author::Package(inside.split('/').next().unwrap_or(inside));
    }
    match path.rsplit_once("/bin/") {
        // A launcher that pip has written, such as `torchrun`.
        Some((_, name)) if !name.contains(['.', '/']) => Author::Package(name),
        _ if ["/lib/python3.", "/lib64/python3.", "<frozen "]
            .iter()
            .any(|it| path.contains(it)) =>
        {
            Author::Python
        }
        _ => Author::User,
    }
}

/// Outermost first. A forked worker's begin at the fork, since the calls before are its parent's.
pub fn lines(trace: &StackTrace) -> Vec<CodeLine> {
    let is_fork = |frame: &Frame| {
        let name = frame.name.rsplit('.').next().unwrap_or_default();
        frame.filename.ends_with("multiprocessing/process.py")
            && ["run", "_bootstrap"].contains(&name)
    };
    let own = trace.frames.iter().take_while(|frame| !is_fork(frame));
    // A comprehension runs as a function of its own, which nobody thinks of as one.
    let is_comprehension = |frame: &Frame| COMPREHENSIONS.iter().any(|it| frame.name.ends_with(it));
    // Each import adds five such calls, which Python's own tracebacks leave out too.
    let is_import = |frame: &Frame| frame.filename.starts_with("<frozen importlib._bootstrap");
    let describe = |frame: &Frame| {
        let name = frame.name.rsplit("<locals>.").next().unwrap_or(&frame.name);
        let file = frame.short_filename.as_ref().unwrap_or(&frame.filename);
        let is_library = author(&frame.filename) != Author::User;
        CodeLine::new(name, file, frame.line.try_into().unwrap_or(0), is_library)
    };
    let shown = own.filter(|frame| !is_comprehension(frame) && !is_import(frame));
    let mut lines: Vec<_> = shown.map(describe).collect();
    if lines.len() > MAX_STACK_DEPTH {
        let outer = lines.split_off(MAX_STACK_DEPTH / 2);
        lines.extend(outer.into_iter().filter(|line| !line.is_library).take(MAX_STACK_DEPTH / 2));
    }
    lines.reverse();
    lines
}

/// The source files of one process. Their text is only searched, and never leaves this module.
pub struct Sources {
    process: PathBuf,
    known: HashMap<(String, i32), Activity>,
}

impl Sources {
    pub fn of(pid: u32) -> Self {
        Self { process: format!("/proc/{pid}").into(), known: HashMap::new() }
    }

    pub fn activity(&mut self, trace: &StackTrace) -> Activity {
        let Some(innermost) = trace.frames.first() else { return Activity::Unknown };
        let is_host_library = match author(&innermost.filename) {
            Author::User => false,
            Author::Python => true,
            Author::Package(name) => NAMES.host_packages.iter().any(|it| it == name),
        };
        let is_wait = |frame: &Frame| {
            let name = frame.name.rsplit('.').next();
            NAMES.waiting_functions.iter().any(|it| Some(it.as_str()) == name)
        };
        let mut in_libraries =
            trace.frames.iter().take_while(|frame| author(&frame.filename) != Author::User);
        if in_libraries.any(is_wait) {
            Activity::GpuWait
        } else if trace.owns_gil || is_host_library {
            // Frameworks release Python's lock before they wait.
            Activity::Host
        } else {
            self.activity_in_source(innermost)
        }
    }

    fn activity_in_source(&mut self, frame: &Frame) -> Activity {
        if self.known.len() >= MAX_KNOWN_LINES {
            self.known.clear();
        }
        // These links lead into the process's own container.
        let path = match frame.filename.strip_prefix('/') {
            Some(absolute) => self.process.join("root").join(absolute),
            None => self.process.join("cwd").join(&frame.filename),
        };
        let read = || activity_of(&source_line(&path, frame.line).unwrap_or_default());
        *self.known.entry((frame.filename.clone(), frame.line)).or_insert_with(read)
    }
}

fn source_line(path: &Path, number: i32) -> Option<String> {
    // The job chooses the name, and merely opening a device can have an effect.
    path.is_file().then_some(())?;
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = std::fs::File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let index = usize::try_from(number).ok()?.checked_sub(1)?;
    let line = BufReader::new(file.take(MAX_SOURCE_BYTES)).split(b'\n').nth(index)?.ok()?;
    Some(String::from_utf8_lossy(&line).into())
}

fn activity_of(source: &str) -> Activity {
    let code = source.split(" # ").next().unwrap_or(source);
    let has_any = |calls: &[String]| calls.iter().any(|call| code.contains(call));
    if has_any(&NAMES.copying_calls) {
        Activity::Copy
    } else if has_any(&NAMES.waiting_calls) {
        Activity::GpuWait
    } else {
        Activity::Unknown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_whose_code_it_is() {
        for (path, expected) in [
            ("/home/a/bin/train.py", Author::User),
            ("<string>", Author::User),
            ("/usr/lib64/python3.9/queue.py", Author::Python),
            ("<frozen importlib._bootstrap>", Author::Python),
            ("/v/lib/python3.12/site-packages/torch/nn/module.py", Author::Package("torch")),
            ("/v/bin/torchrun", Author::Package("torchrun")),
        ] {
            assert_eq!(author(path), expected);
        }
    }

    #[test]
    fn a_call_counts_and_a_comment_does_not() {
        assert_eq!(activity_of("total += loss.item()\r"), Activity::GpuWait);
        assert_eq!(activity_of("x = y.cpu().tolist()"), Activity::Copy);
        assert_eq!(activity_of("np.sort(x)  # not .item()"), Activity::Unknown);
    }
}
