//! Python stacks: what is sampled of a process, and which of it a finding blames.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::Gap;
use super::display::printable;

/// Of a deeper stack, the innermost calls and the user's own are kept.
pub const MAX_STACK_DEPTH: usize = 128;
const MAX_NAME_CHARS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeLine {
    pub function: String,
    /// From the root of its package, so that it tells nothing of the machine.
    pub file: String,
    /// 0 if it is unknown.
    pub line: u32,
    /// It is part of Python or of an installed package, and not the user's own.
    pub is_library: bool,
}

impl CodeLine {
    pub fn new(function: &str, file: &str, line: u32, is_library: bool) -> Self {
        let clean = |name| printable(name).chars().take(MAX_NAME_CHARS).collect();
        Self { function: clean(function), file: clean(file), line, is_library }
    }
}

/// `load_batch (train.py:88)`
impl fmt::Display for CodeLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => write!(f, "{} ({})", self.function, self.file),
            line => write!(f, "{} ({}:{line})", self.function, self.file),
        }
    }
}

/// A line and the stack that called it. Stacks share their callers, and compare in constant time.
#[derive(Debug, Clone)]
pub struct Stack(Arc<Call>);

#[derive(Debug)]
struct Call {
    line: Arc<CodeLine>,
    caller: Option<Stack>,
    depth: usize,
    /// Of all its lines.
    hash: u64,
}

impl Stack {
    pub fn new(line: Arc<CodeLine>, caller: Option<Stack>) -> Self {
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((&line, &caller));
        let depth = caller.as_ref().map_or(0, Self::depth) + 1;
        Self(Arc::new(Call { line, caller, depth, hash }))
    }

    /// From the outermost call to the innermost. `None` without any.
    pub fn of(lines: impl IntoIterator<Item = CodeLine>) -> Option<Self> {
        lines.into_iter().fold(None, |caller, line| Some(Self::new(Arc::new(line), caller)))
    }

    pub fn innermost(&self) -> &Arc<CodeLine> {
        &self.0.line
    }

    pub fn caller(&self) -> Option<&Stack> {
        self.0.caller.as_ref()
    }

    pub fn depth(&self) -> usize {
        self.0.depth
    }

    /// Innermost first.
    pub fn lines(&self) -> impl Iterator<Item = &Arc<CodeLine>> {
        std::iter::successors(Some(self), |stack| stack.caller()).map(Self::innermost)
    }

    pub fn outermost_first(&self) -> Vec<&Arc<CodeLine>> {
        let mut lines = Vec::from_iter(self.lines());
        lines.reverse();
        lines
    }

    /// The innermost of the user's own lines, or else of the libraries'.
    pub fn own_line(&self) -> &Arc<CodeLine> {
        self.up_to_own_line().innermost()
    }

    /// The stack as far as the user's innermost line. All of it if it has no such line.
    pub fn up_to_own_line(&self) -> &Self {
        let mut outwards = std::iter::successors(Some(self), |stack| stack.caller());
        outwards.find(|stack| !stack.innermost().is_library).unwrap_or(self)
    }
}

impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.0.hash == other.0.hash
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Whose stack a sample is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[derive(IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    MainThread,
    OtherThread,
    /// Any thread of a descendant process.
    Worker,
}

impl Role {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn words(self) -> String {
        self.name().replace('_', " ")
    }
}

/// What the innermost line was doing, as far as the code shows that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Activity {
    /// It runs Python, or a library that knows nothing of GPUs.
    Host,
    GpuWait,
    /// It copies to or from the GPU, and may first wait for that.
    Copy,
    /// It is in compiled code, which may do any of these.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sample {
    pub role: Role,
    pub activity: Activity,
    /// The thread had a core, or was waiting for one.
    pub is_running: bool,
    pub stack: Stack,
}

/// A process's place in a distributed job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rank {
    pub number: u32,
    /// The pid of its parent, which it shares with the job's other ranks on this host.
    pub launcher: u32,
}

/// What one process on a GPU, and its workers, did in one frame.
#[derive(Debug, Clone, PartialEq)]
pub struct ProcessStacks {
    pub pid: u32,
    pub rank: Option<Rank>,
    /// Each with the seconds that it stands for.
    pub samples: Vec<(Sample, f64)>,
    /// Why the process, or one of its workers, cannot be sampled.
    pub gap: Option<Gap>,
}

impl ProcessStacks {
    pub fn empty(pid: u32) -> Self {
        Self { pid, rank: None, samples: Vec::new(), gap: None }
    }
}

/// The code behind a finding. Shares are of the time for which the GPU waited, largest first.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Blame {
    pub places: Vec<Place>,
    pub stacks: Vec<(Stack, f64)>,
}

/// A function, named by the line in it that has the most samples.
#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    /// The commonest stack through that line.
    pub stack: Stack,
    pub share: f64,
}

impl Place {
    pub fn line(&self) -> &CodeLine {
        self.stack.own_line()
    }

    /// The library's function that the user's line called, if it called one.
    pub fn callee(&self) -> Option<&CodeLine> {
        let called = self.stack.lines().take_while(|line| line.is_library).last()?;
        (!self.line().is_library).then_some(called)
    }

    pub fn sentence(&self) -> String {
        format!("Where: {self}.")
    }
}

/// `93% in load_batch (train.py:88), most often calling Image.resize`
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}% in {}", 100.0 * self.share, self.line())?;
        self.callee().map_or(Ok(()), |callee| write!(f, ", most often calling {}", callee.function))
    }
}
