//! Why a command fails. A value that cannot be measured is no error: it is a [`Gap`](super::Gap).

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use humansize::{BINARY, format_size};

pub const USAGE_STATUS: u8 = 2;
pub const FAILURE_STATUS: u8 = 3;

/// The variant decides the exit status.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("cannot {action}: {source}")]
    Io { action: String, source: io::Error },
    /// The reader of our output went away, as `head` does. This ends a command quietly.
    #[error("the output was closed")]
    OutputClosed,
    #[error("the {0} stopped unexpectedly")]
    ThreadStopped(&'static str),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn usage(error: impl Into<InputError>) -> Self {
        Self::Input(error.into())
    }

    /// `action` completes "cannot …".
    pub fn io(action: impl Display, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Io { action: action.to_string(), source },
        }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::OutputClosed => 0,
            Self::Input(_) => USAGE_STATUS,
            Self::Io { .. } | Self::ThreadStopped(_) | Self::Other(_) => FAILURE_STATUS,
        }
    }
}

/// A mistake in a flag or in a file that the user gave.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}")]
    Invalid(String),
    #[error("unknown {kind} '{name}'; {}", suggestion(.nearest.as_deref()))]
    Unknown { kind: &'static str, name: String, nearest: Option<String> },
    #[error("cannot read {path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path} is larger than the {} allowed", format_size(*.limit, BINARY))]
    TooLarge { path: PathBuf, limit: u64 },
    /// `place` is a flag, a file, a line or a key.
    #[error("{place}: {source}")]
    At { place: String, source: Box<Self> },
    #[error("{source}\nnote: {note}")]
    Noted { source: Box<Self>, note: String },
}

impl InputError {
    /// A `kind` of thing has no `name`. The message offers the nearest of those that are `known`.
    pub fn unknown(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        // A comparison costs the product of both lengths, and no real name is this long.
        let name: String = name.chars().take(100).collect();
        let wanted = name.to_lowercase();
        let nearest = known.into_iter().min_by_key(|candidate| {
            let candidate = candidate.as_ref().to_lowercase();
            let similarity = strsim::normalized_damerau_levenshtein(&wanted, &candidate);
            let is_completion = wanted.len() > 2 && candidate.starts_with(&wanted);
            (!is_completion, ((1.0 - similarity) * 1000.0) as u32)
        });
        Self::Unknown { kind, name, nearest: nearest.map(|name| name.as_ref().to_owned()) }
    }

    pub fn at(self, place: impl Display) -> Self {
        Self::At { place: place.to_string(), source: Box::new(self) }
    }

    pub fn with_note(self, note: impl Display) -> Self {
        Self::Noted { source: Box::new(self), note: note.to_string() }
    }
}

fn suggestion(nearest: Option<&str>) -> String {
    match nearest {
        Some(name) => format!("the nearest is '{name}'"),
        None => "there is none to choose from".into(),
    }
}

impl From<String> for InputError {
    fn from(message: String) -> Self {
        Self::Invalid(message)
    }
}

impl From<&str> for InputError {
    fn from(message: &str) -> Self {
        Self::Invalid(message.into())
    }
}

/// Says where in the user's input an error lies.
pub trait InputContext<T> {
    fn at(self, place: impl Display) -> Result<T, InputError>;
}

impl<T, E: Into<InputError>> InputContext<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T, InputError> {
        self.map_err(|error| error.into().at(place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_mistake_and_the_nearest_match() {
        let known = ["mem.busy", "gpu.busy", "temp.junction", "temp.edge"];
        let message = |name| InputError::unknown("metric", name, known).to_string();
        assert_eq!(message("gpu.bsuy"), "unknown metric 'gpu.bsuy'; the nearest is 'gpu.busy'");
        assert!(message("temp.j").ends_with("'temp.junction'"));
    }

    #[test]
    fn places_nest_and_keep_their_cause() {
        let error = Err::<(), _>("too short").at("interval").at("config.toml").unwrap_err();
        assert_eq!(error.to_string(), "config.toml: interval: too short");
        assert!(std::error::Error::source(&error).is_some());
        assert_eq!(Error::from(error).exit_status(), 2);
    }
}
