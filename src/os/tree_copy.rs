//! A copy in memory of chosen files under a root, with the directories and links that lead to them.
//!
//! Paths are relative to the root. In a pattern, `*` stands for any part of a name, and a `#` at the
//! end of a name for a number.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use wildmatch::WildMatch;

use super::deadline::within;
use super::sysfs::{gap_for, names, numbered};
use crate::model::GapKind;

const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// Each read that blocks costs the timeout and strands a thread, so a group gets only so many.
const MAX_BLOCKED_READS: usize = 2;
const MAX_FILE_BYTES: usize = 1 << 20;
const MAX_TOTAL_BYTES: usize = 64 << 20;
const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_DEPTH: usize = 8;

pub enum Entry {
    Directory,
    /// Always relative, and within the tree.
    Link(PathBuf),
    File(Vec<u8>),
}

pub struct TreeCopy {
    root: PathBuf,
    /// A directory comes before what it holds, and no path leads through a link.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Each file that was wanted and is missing or empty, with the reason.
    pub left_out: BTreeMap<PathBuf, String>,
    total_bytes: usize,
    blocked_reads: usize,
}

impl TreeCopy {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.into(),
            entries: BTreeMap::new(),
            left_out: BTreeMap::new(),
            total_bytes: 0,
            blocked_reads: 0,
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Begins files that would block together, such as those of one GPU.
    pub fn begin_group(&mut self) {
        self.blocked_reads = 0;
    }

    /// The real path of each match under `base`. Copies the directories and links on the way.
    pub fn find(&mut self, base: impl AsRef<Path>, pattern: &str) -> Vec<PathBuf> {
        let mut found = Vec::from_iter(self.resolve(base.as_ref(), 0));
        for part in pattern.split('/') {
            let paths: Vec<_> = found.iter().flat_map(|path| self.matches(path, part)).collect();
            found = paths.iter().filter_map(|path| self.resolve(path, 0)).collect();
        }
        found
    }

    pub fn copy(&mut self, base: impl AsRef<Path>, pattern: &str) {
        for path in self.find(base, pattern) {
            self.copy_file(&path, |bytes| bytes);
        }
    }

    /// Copies only what `edit` makes of each file.
    pub fn copy_edited(
        &mut self,
        base: impl AsRef<Path>,
        pattern: &str,
        mut edit: impl FnMut(&str) -> String,
    ) {
        for path in self.find(base, pattern) {
            self.copy_file(&path, |bytes| edit(&String::from_utf8_lossy(&bytes)).into());
        }
    }

    /// Puts `content` in place of each match, which is never opened.
    pub fn replace(&mut self, base: impl AsRef<Path>, pattern: &str, content: &str) {
        for path in self.find(base, pattern) {
            self.add(&path, Entry::File(content.into()));
        }
    }

    pub fn leave_out(&mut self, base: impl AsRef<Path>, pattern: &str, reason: &str) {
        for path in self.find(base, pattern) {
            if !self.entries.contains_key(&path) {
                self.left_out.insert(path, reason.into());
            }
        }
    }

    /// Makes `path` a link to `target`, which is relative to the root.
    pub fn link(&mut self, path: &Path, target: &Path) {
        let to_root = PathBuf::from_iter(path.iter().skip(1).map(|_| ".."));
        self.add(path, Entry::Link(to_root.join(target)));
    }

    /// The text of a file that has been copied.
    pub fn text(&self, path: &Path) -> Option<&str> {
        let Entry::File(bytes) = self.entries.get(path)? else { return None };
        str::from_utf8(bytes).ok().map(str::trim)
    }

    /// Reads a file under the root without copying it.
    pub fn read(&mut self, path: &Path) -> io::Result<Vec<u8>> {
        if self.blocked_reads >= MAX_BLOCKED_READS {
            return Err(io::Error::other("not tried, since files of the same device blocked"));
        }
        let path = self.root.join(path);
        let read = within(READ_TIMEOUT, move || {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            Ok(bytes)
        });
        read.unwrap_or_else(|| {
            self.blocked_reads += 1;
            Err(io::Error::other(format!("the read did not return within {READ_TIMEOUT:?}")))
        })
    }

    fn copy_file(&mut self, path: &Path, edit: impl FnOnce(Vec<u8>) -> Vec<u8>) {
        if self.entries.contains_key(path) {
            return;
        }
        // A bridge that was left out for one GPU can be read for another.
        self.left_out.remove(path);
        let reason = match self.read(path).map(edit) {
            Ok(bytes) if bytes.len() > MAX_FILE_BYTES => "it is larger than 1 MiB".into(),
            Ok(bytes) => return self.add(path, Entry::File(bytes)),
            Err(error) if gap_for(path, &error).kind == GapKind::Unsupported => {
                self.left_out.insert(path.into(), error.to_string());
                return;
            }
            Err(error) => error.to_string(),
        };
        // An empty file reads as a fault too. Without it, a sum over files would seem complete.
        self.add(path, Entry::File(Vec::new()));
        self.left_out.insert(path.into(), reason);
    }

    fn add(&mut self, path: &Path, entry: Entry) {
        if self.entries.contains_key(path) {
            return;
        }
        if let Entry::File(bytes) = &entry {
            self.total_bytes += bytes.len();
        }
        if self.is_full() {
            let reason = format!("the rest is past the limit of 64 MiB or {MAX_ENTRIES} files");
            self.left_out.insert(".".into(), reason);
        } else {
            self.entries.insert(path.into(), entry);
        }
    }

    fn is_full(&self) -> bool {
        self.total_bytes > MAX_TOTAL_BYTES || self.entries.len() >= MAX_ENTRIES
    }

    fn matches(&self, directory: &Path, pattern: &str) -> Vec<PathBuf> {
        let original = self.root.join(directory);
        if let Some(prefix) = pattern.strip_suffix('#') {
            let paths = numbered(&original, prefix).into_iter();
            return paths.filter_map(|(_, path)| Some(directory.join(path.file_name()?))).collect();
        }
        if !pattern.contains('*') {
            return vec![directory.join(pattern)];
        }
        let glob = WildMatch::new(pattern);
        let matching = names(&original).into_iter().filter(|name| glob.matches(name));
        matching.map(|name| directory.join(name)).collect()
    }

    /// `None` if there is no such file within the root.
    fn resolve(&mut self, path: &Path, depth: usize) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for name in path {
            real.push(name);
            if matches!(self.entries.get(&real), Some(Entry::Directory)) {
                continue;
            }
            let kind = fs::symlink_metadata(self.root.join(&real)).ok()?.file_type();
            if kind.is_dir() {
                self.add(&real, Entry::Directory);
            } else if kind.is_symlink() {
                let Some(target) = self.target_of(&real).filter(|_| depth < MAX_LINK_DEPTH) else {
                    self.left_out
                        .insert(real, "the link leads out of the root, or in a circle".into());
                    return None;
                };
                self.link(&real, &target);
                real = self.resolve(&target, depth + 1)?;
            }
        }
        Some(real)
    }

    fn target_of(&self, link: &Path) -> Option<PathBuf> {
        let written = fs::read_link(self.root.join(link)).ok()?;
        let joined = if written.is_absolute() {
            let within = |root: PathBuf| Some(written.strip_prefix(root).ok()?.to_owned());
            within(self.root.clone()).or_else(|| within(self.root.canonicalize().ok()?))?
        } else {
            link.parent()?.join(written)
        };
        let mut target = PathBuf::new();
        for component in joined.components() {
            match component {
                Component::Normal(name) => target.push(name),
                Component::ParentDir => target = target.parent()?.into(),
                _ => {}
            }
        }
        Some(target)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::testing::Tree;

    #[test]
    fn links_become_relative_and_none_is_followed_out_of_the_root() {
        let tree = Tree::new();
        tree.write("secret", "outside");
        tree.write("root/devices/a/value", "7\n");
        tree.write("root/class/other", "");
        let root = tree.path().join("root");
        symlink(root.join("devices/a"), root.join("class/card0")).unwrap();
        symlink("../..", root.join("class/card1")).unwrap();
        symlink(tree.path(), root.join("class/card2")).unwrap();
        symlink("card3", root.join("class/card3")).unwrap();

        let mut copy = TreeCopy::new(&root);
        copy.copy("class", "card#/*e*");
        assert_eq!(copy.text(Path::new("devices/a/value")), Some("7"));
        let link = &copy.entries[Path::new("class/card0")];
        assert!(matches!(link, Entry::Link(target) if target == Path::new("../devices/a")));
        assert!(
            copy.left_out.keys().eq(["class/card1", "class/card2", "class/card3"].map(Path::new))
        );
        assert_eq!(
            copy.entries.values().filter(|entry| matches!(entry, Entry::File(_))).count(),
            1
        );
    }

    #[test]
    fn sizes_are_bounded() {
        let tree = Tree::new();
        tree.write("large", "x".repeat(MAX_FILE_BYTES + 1));
        tree.write("small", "xx");
        let mut copy = TreeCopy { total_bytes: MAX_TOTAL_BYTES - 1, ..TreeCopy::new(tree.path()) };
        copy.copy("", "*");
        assert_eq!(["large", "small"].map(|name| copy.text(Path::new(name))), [Some(""), None]);
        assert!(copy.left_out.keys().eq([".", "large"].map(Path::new)));
    }
}
