use std::fmt;
use std::sync::Arc;

/// Something that the user should know about an agent, and that belongs to no single metric.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Note {
    pub kind: NoteKind,
    pub text: Arc<str>,
}

/// What a note is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum NoteKind {
    Sensors,
    Counters,
    DriverEvents,
    Other,
}

impl NoteKind {
    pub fn note(self, text: impl Into<Arc<str>>) -> Note {
        Note { kind: self, text: text.into() }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
