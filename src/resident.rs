//! Lets go of the code that only starting up needed.
#![allow(unsafe_code)]

use std::ops::Range;

/// The read-only mappings of the program and of the libraries that it started with.
pub struct CleanPages(Vec<Range<usize>>);

impl CleanPages {
    /// It must come before any library is loaded at run time, since that one could be unloaded.
    pub fn find() -> Self {
        Self(clean_ranges(&std::fs::read_to_string("/proc/self/smaps").unwrap_or_default()))
    }

    /// Those still needed come back as they are used.
    pub fn release(&self) {
        for range in &self.0 {
            // SAFETY: the mapping lasts as long as the process, is read-only and holds no page of
            // its own, so its content stays the file's.
            unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
        }
    }
}

fn clean_ranges(smaps: &str) -> Vec<Range<usize>> {
    let (mut clean, mut candidate, mut is_all_of_the_file) = (Vec::new(), None, true);
    for line in smaps.lines() {
        match Vec::from_iter(line.split_whitespace())[..] {
            [range, "r--p" | "r-xp", _, _, _, path, ..] if path.starts_with('/') => {
                let address = |text| usize::from_str_radix(text, 16).ok();
                candidate = range
                    .split_once('-')
                    .and_then(|(start, end)| Some(address(start)?..address(end)?));
                is_all_of_the_file = true;
            }
            ["Anonymous:" | "Swap:", size, _] => is_all_of_the_file &= size == "0",
            ["VmFlags:", ..] => clean.extend(candidate.take().filter(|_| is_all_of_the_file)),
            _ => {}
        }
    }
    clean
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relocated_swapped_writable_and_anonymous_pages_are_left_alone() {
        let mapping = |head, anonymous, swap| {
            format!("{head}\nAnonymous: {anonymous} kB\nSwap: {swap} kB\nVmFlags: rd\n")
        };
        let smaps = [
            mapping("1000-2000 r--p 0 fe:00 7 /bin/x", 4, 0),
            mapping("2000-3000 r-xp 0 fe:00 7 /bin/x", 0, 0),
            mapping("3000-4000 r--p 0 fe:00 7 /bin/x", 0, 4),
            mapping("4000-5000 rw-p 0 fe:00 7 /bin/x", 0, 0),
            mapping("5000-6000 r-xp 0 00:00 0 [vdso]", 0, 0),
            mapping("6000-7000 r--p 0 fe:00 8 /lib/y", 0, 0),
        ];
        assert_eq!(clean_ranges(&smaps.concat()), [0x2000..0x3000, 0x6000..0x7000]);
    }
}
