use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::Instant;

use serde_json::Value;

use super::{Machine, TIMEOUT};

pub const BINARY: &str = env!("CARGO_BIN_EXE_rocount-top");

/// One run of the binary, away from the user's own config.
pub struct Run(pub Command);

impl Run {
    /// `arguments` are split at blanks.
    pub fn new(arguments: &str) -> Self {
        Self::through(Command::new(BINARY), arguments)
    }

    /// `launcher` runs the binary, given its arguments.
    pub fn through(mut launcher: Command, arguments: &str) -> Self {
        launcher.args(arguments.split_whitespace()).stdin(Stdio::null());
        launcher.env("XDG_CONFIG_HOME", "/nonexistent").env_remove("ROCM_PATH");
        Self(launcher)
    }

    /// With `machine` as the real `/sys`, which is where AMD's libraries look.
    pub fn inside(tool: &Path, machine: &Machine, arguments: &str) -> Self {
        let mut launcher = Command::new("sh");
        launcher.args([tool, machine.path(), Path::new(BINARY)]);
        Self::through(launcher, arguments)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn output(mut self) -> Output {
        self.0.output().unwrap()
    }

    /// Standard output of a run that succeeds and says nothing else.
    #[track_caller]
    pub fn text(self) -> String {
        let Output { status, stdout, stderr } = self.output();
        assert!(
            status.success() && stderr.is_empty(),
            "{status}: {}",
            String::from_utf8_lossy(&stderr)
        );
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        self.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The frames of a run whose counters may cost the job something, which it must say once.
    #[track_caller]
    pub fn costly_json_lines(self) -> Vec<Value> {
        let Output { status, stdout, stderr } = self.output();
        let said = String::from_utf8(stderr).unwrap();
        assert!(
            status.success() && said.starts_with("rocount-top: note:") && said.lines().count() == 1,
            "{said}"
        );
        serde_json::Deserializer::from_slice(&stdout).into_iter().map(Result::unwrap).collect()
    }

    #[track_caller]
    pub fn costly_json(self) -> Value {
        self.costly_json_lines().remove(0)
    }

    /// Standard error of a run that ends with `status` and prints no data.
    #[track_caller]
    pub fn error(self, status: i32) -> String {
        let output = self.output();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(status), &[][..]),
            "{message}"
        );
        message
    }

    pub fn stream(mut self) -> Stream {
        let mut child = self.0.stdout(Stdio::piped()).spawn().unwrap();
        Stream { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }
}

pub struct Stream {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Stream {
    pub fn frame(&mut self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn line(&mut self) -> String {
        self.lines.next().expect("the stream ended").unwrap()
    }

    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let frame = self.frame();
            if is_wanted(&frame) {
                return frame;
            }
            assert!(Instant::now() < deadline, "no such frame came; the last was {frame}");
        }
    }

    /// Waits for an event of this kind, and returns it.
    #[track_caller]
    pub fn event(&mut self, kind: &str) -> Value {
        let find = |frame: &Value| {
            frame["events"].as_array().unwrap().iter().find(|e| e["kind"] == kind).cloned()
        };
        find(&self.until(|frame| find(frame).is_some())).unwrap()
    }

    /// Asks it to stop, and returns its exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        for line in &mut self.lines {
            serde_json::from_str::<Value>(&line.unwrap()).expect("a line was cut short");
        }
        self.child.wait().unwrap().code()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub fn agent<'f>(frame: &'f Value, id: &str) -> &'f Value {
    let mut agents = frame["agents"].as_array().unwrap().iter();
    agents.find(|agent| agent["id"] == id).unwrap_or_else(|| panic!("no {id} in {frame}"))
}

#[track_caller]
pub fn value(frame: &Value, id: &str, metric: &str) -> f64 {
    let reading = &agent(frame, id)["metrics"][metric];
    reading["value"].as_f64().unwrap_or_else(|| panic!("{id} {metric} is {reading}"))
}

#[track_caller]
pub fn gap<'f>(frame: &'f Value, id: &str, metric: &str) -> Option<&'f str> {
    let reading = &agent(frame, id)["metrics"][metric];
    assert_eq!(
        reading["gap"].is_null(),
        reading["value"].is_number(),
        "{id} {metric} is {reading}"
    );
    reading["gap"].as_str()
}
