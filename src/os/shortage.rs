//! Keeps a lack of descriptors or memory from being taken for a file that is missing or empty.
//!
//! Most files that we read are optional, so most readers give `None` for any failure. They also
//! report it here. Whoever runs a scan or a sample does so under [`unless_short`], and discards all
//! that it has found if any read failed for a reason that says nothing about the file.

use std::cell::Cell;
use std::io;

use rustix::io::Errno;

thread_local! {
    static SHORTAGE: Cell<Option<Errno>> = const { Cell::new(None) };
}

pub fn is_shortage(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::AGAIN))
}

/// `outcome.ok()`, for a read whose failure is taken to mean that there is nothing to read.
pub fn optional<T>(outcome: io::Result<T>) -> Option<T> {
    outcome.inspect_err(note).ok()
}

/// For an error that the caller will not pass on.
pub fn note(error: &io::Error) {
    if is_shortage(error) {
        SHORTAGE.set(Errno::from_io_error(error));
    }
}

/// The result of `work`, unless one of its optional reads met a shortage.
pub fn unless_short<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let outer = SHORTAGE.take();
    let result = work();
    SHORTAGE.replace(outer).map_or(Ok(result), |errno| Err(errno.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shortage_spoils_the_result() {
        let after = |errno: Errno| unless_short(|| optional::<()>(Err(errno.into())));
        assert!(after(Errno::MFILE).is_err_and(|error| is_shortage(&error)));
        assert_eq!(after(Errno::NOENT).unwrap(), None);
    }
}
