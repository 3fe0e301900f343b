//! `doctor --bundle`: a .tar.gz whose top level is a tree for `--root`, with `doctor`'s results.

use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

use super::redaction::Redactor;
use crate::cli::output::Output;
use crate::devices::amd::bundle::installed_libraries;
use crate::devices::bundle::collect;
use crate::formats::{Checklist, Format};
use crate::model::display::pluralize;
use crate::model::{Check, Error};
use crate::os::output::Destination;
use crate::os::stderr::warn;
use crate::os::tree_copy::{Entry, TreeCopy};

const README: &str = "\
A copy of the files that rocount-top reads. Give it this directory:

    rocount-top --root . snapshot --format text

doctor.txt, doctor.json  What `doctor` found on the machine itself
versions.txt             The drivers and the libraries
left-out.txt             The files that were not read, and why

Serial numbers, host and user names, process names, command lines and cgroups are left out.
Unique ids and hive ids are replaced by small numbers. The files in dev/ are empty stand-ins.
";
const DRIVERS: [&str; 2] = ["amdgpu", "nvidia"];
/// The checks whose detail names a library that was loaded.
const LIBRARY_CHECKS: [&str; 4] = ["rocprofiler-sdk", "SMI library", "NVML", "CUPTI"];

pub struct Bundle {
    path: PathBuf,
    destination: Destination,
    redactor: Redactor,
    checks: Vec<Check>,
}

impl Bundle {
    /// Fails now if the file cannot be written.
    pub fn new(path: &Path, output: &Output) -> Result<Self, Error> {
        let destination = Destination::claim(Some(path), output.overwrite)?;
        if matches!(destination, Destination::Stdout) {
            return Err(Error::usage("--bundle needs a file, since doctor prints its results"));
        }
        let redactor = Redactor::for_this_machine();
        Ok(Self { path: path.into(), destination, redactor, checks: Vec::new() })
    }

    pub fn add_check(&mut self, check: &Check) {
        self.checks.push(self.redactor.check(check));
    }

    pub fn write(self, root: &Path) -> Result<(), Error> {
        let mut tree = collect(root);
        let versions = self.versions(&tree);
        let left_out =
            tree.left_out.iter().map(|(path, why)| format!("{}: {why}\n", path.display()));
        let checklist = Checklist::new(self.checks);
        let reports = [
            ("README.txt", README.into()),
            ("doctor.txt", checklist.render("doctor", Format::Text)),
            ("doctor.json", checklist.render("doctor", Format::Json)),
            ("versions.txt", versions.into()),
            ("left-out.txt", String::from_iter(left_out).into()),
        ];
        tree.entries.extend(reports.map(|(name, bytes)| (name.into(), Entry::File(bytes))));
        let archive = pack(&tree).map_err(|error| Error::io("pack the bundle", error))?;
        self.destination.write(&archive)?;

        let files = tree.entries.values().filter(|entry| matches!(entry, Entry::File(_))).count();
        let mut message =
            format!("wrote {}, with {}", self.path.display(), pluralize(files, "file", "files"));
        if !tree.left_out.is_empty() {
            message +=
                &format!("; its left-out.txt lists {} that could not be read", tree.left_out.len());
        }
        warn(&(message + "\nunpack it into an empty directory, which --root then reads"));
        Ok(())
    }

    fn versions(&self, tree: &TreeCopy) -> String {
        let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
        let mut lines =
            vec![format!("rocount-top: {}", env!("CARGO_PKG_VERSION")), format!("Linux: {kernel}")];
        for driver in DRIVERS {
            let version = tree.text(Path::new(&format!("sys/module/{driver}/version")));
            lines.extend(version.map(|version| format!("{driver}: {version}")));
        }
        for name in LIBRARY_CHECKS {
            let check = self.checks.iter().find(|check| check.name == name);
            lines.extend(check.map(|check| format!("{name}: {}", check.detail)));
        }
        for library in installed_libraries() {
            lines.push(format!("installed: {}", self.redactor.text(&library.to_string_lossy())));
        }
        lines.join("\n") + "\n"
    }
}

fn pack(tree: &TreeCopy) -> io::Result<Vec<u8>> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, entry) in &tree.entries {
        let (kind, mode, content) = match entry {
            Entry::Directory => (EntryType::Directory, 0o755, &[][..]),
            Entry::Link(_) => (EntryType::Symlink, 0o777, &[][..]),
            Entry::File(content) => (EntryType::Regular, 0o644, &content[..]),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_mtime(now);
        header.set_uid(0);
        header.set_gid(0);
        match entry {
            Entry::Link(target) => archive.append_link(&mut header, path, target)?,
            _ => archive.append_data(&mut header, path, content)?,
        }
    }
    archive.into_inner()?.finish()
}
