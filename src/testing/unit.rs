//! Helpers for unit tests.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;

use crate::model::{
    Agent, AgentFrame, AgentId, Frame, Identity, Process, ProcessInfo, Usage, usage,
};

/// The same cases on every run.
pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(0x90_0942), failure_persistence: None, ..Config::default() }
}

pub fn gpu(index: u32) -> AgentId {
    AgentId::Gpu { index, partition: None }
}

/// A file of the captured data that is kept beside the repository. Its absence is a loud skip.
pub fn shared(relative: &Path) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(relative);
    if !path.exists() {
        skip(&format!("../shared/{} is missing", relative.display()));
    }
    path.exists().then_some(path)
}

/// Says loudly that a test cannot run here, and fails it where every test must run.
pub fn skip(reason: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(std::env::var_os("ROCOUNT_TOP_NO_SKIPS").is_none(), "{test} would skip: {reason}");
    writeln!(std::io::stderr(), "\nSKIPPED {test}: {reason}").unwrap();
}

/// A scratch directory of files.
pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

/// One GPU, on which each of these holds some memory.
pub fn frame_with_processes(pids: Range<u32>) -> Frame {
    let process = |pid| Process {
        info: ProcessInfo::unknown(pid).into(),
        readings: vec![usage(Usage::Vram, Ok(1.0))],
    };
    let mut agent = AgentFrame::new(Agent { id: gpu(0), identity: Identity::default() }.into());
    agent.processes.list = pids.map(process).collect();
    Frame::new(SystemTime::UNIX_EPOCH, Duration::from_secs(1), "".into(), vec![agent])
}
