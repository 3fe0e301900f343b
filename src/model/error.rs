use std::io;

/// Why a command ended early. The variant decides the exit status.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Bad usage or a bad input file.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Other(String),
    /// The reader of our output went away, which is no fault of anybody's.
    #[error("the output was closed")]
    OutputClosed,
}

impl Failure {
    pub fn io(doing: impl std::fmt::Display, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Other(format!("cannot {doing}: {error}")),
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::OutputClosed => 0,
            Self::Usage(_) => 2,
            Self::Other(_) => 3,
        }
    }
}
