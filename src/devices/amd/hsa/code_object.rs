//! AMD GPU code objects: which architecture each is for, and what its kernels need.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use object::LittleEndian;
use object::elf::{EM_AMDGPU, ET_DYN, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use serde::Deserialize;

use crate::model::InputError;
use crate::model::display::printable;

const MAX_FILE: u64 = 256 << 20;
const METADATA_NOTE: (&[u8], u32) = (b"AMDGPU", 32);

macro_rules! built_in {
    ($($arch:literal),*) => {
        [$(($arch, include_bytes!(concat!("../../../../assets/kernels/known_answer-", $arch, ".hsaco")))),*]
    };
}

static BUILT_IN: [(&str, &[u8]); 11] = built_in![
    "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1102",
    "gfx1200", "gfx1201"
];

pub struct CodeObject {
    pub bytes: Cow<'static, [u8]>,
    pub arch: String,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Metadata {
    /// Such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<Kernel>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Kernel {
    #[serde(rename = ".name")]
    pub name: String,
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    largest_workgroup: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_workgroup: Option<[u32; 3]>,
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Argument {
    #[serde(rename = ".offset")]
    pub offset: usize,
    #[serde(rename = ".size")]
    pub size: usize,
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

impl Kernel {
    /// The size of the one-dimensional workgroups that we launch it with.
    pub fn workgroup(&self) -> Result<u32, String> {
        let size = match self.required_workgroup {
            None => self.largest_workgroup.min(256),
            Some([x, 1, 1]) => x,
            Some(_) => 0,
        };
        let is_usable = size.is_power_of_two()
            && [32, 64].contains(&self.wave_size)
            && (self.wave_size..=1024).contains(&size);
        is_usable.then_some(size).ok_or_else(|| {
            format!("{} needs a workgroup that is not a row of whole waves", printable(&self.name))
        })
    }
}

impl CodeObject {
    /// The one for `arch`: a file, the first that fits in a directory, or without a `source` our own.
    pub fn find(source: Option<&Path>, arch: &str) -> Result<Self, String> {
        let Some(path) = source else {
            let ours = BUILT_IN.iter().find(|(own, _)| *own == arch);
            let (_, bytes) = ours.ok_or_else(|| {
                format!("no kernel is built in for {arch}; give one with --code-object")
            })?;
            return Self::parse(Cow::Borrowed(bytes));
        };
        if !path.is_dir() {
            let object = Self::read(path)?;
            let mismatch = format!("{} is for {}, not {arch}", path.display(), object.arch);
            return if object.arch == arch { Ok(object) } else { Err(mismatch) };
        }
        let mut files: Vec<_> =
            fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        files.sort_unstable();
        let mut objects =
            files.iter().filter(|file| file.is_file()).flat_map(|file| Self::read(file));
        objects
            .find(|object| object.arch == arch)
            .ok_or_else(|| format!("{} holds no code object for {arch}", path.display()))
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes));
        read.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let parsed = match bytes.len() as u64 {
            ..=MAX_FILE => Self::parse(bytes.into()),
            _ => Err("it is larger than 256 MiB".into()),
        };
        parsed.map_err(|cause| format!("{} is no AMD GPU code object: {cause}", path.display()))
    }

    fn parse(bytes: Cow<'static, [u8]>) -> Result<Self, String> {
        if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") {
            return Err("it is a bundle; build it with --no-gpu-bundle-output".into());
        }
        let Metadata { target, kernels } = metadata(&bytes)?;
        let arch =
            target.split_once("--").and_then(|(_, id)| id.split(':').next()).unwrap_or(&target);
        Ok(Self { arch: printable(arch).into(), kernels, bytes })
    }

    pub fn kernel(&self, name: &str) -> Result<&Kernel, String> {
        let found = self.kernels.iter().find(|kernel| kernel.name == name || kernel.symbol == name);
        found.ok_or_else(|| {
            InputError::unknown("kernel", name, self.kernels.iter().map(|kernel| &kernel.name))
                .into()
        })
    }
}

fn metadata(bytes: &[u8]) -> Result<Metadata, String> {
    let endian = LittleEndian;
    let header =
        FileHeader64::<LittleEndian>::parse(bytes).map_err(|_| "it is not a 64-bit ELF file")?;
    if header.e_machine(endian) != EM_AMDGPU || header.e_type(endian) != ET_DYN {
        return Err("it is for another processor, or has not been linked".into());
    }
    let damaged = |error: object::Error| format!("it is damaged: {error}");
    header.section_headers(endian, bytes).map_err(damaged)?;
    for segment in header.program_headers(endian, bytes).map_err(damaged)? {
        let Some(mut notes) = segment.notes(endian, bytes).map_err(damaged)? else { continue };
        while let Some(note) = notes.next().map_err(damaged)? {
            if (note.name(), note.n_type(endian).0) == METADATA_NOTE {
                return rmp_serde::from_slice(note.desc())
                    .map_err(|error| format!("its metadata is unusable: {error}"));
            }
        }
    }
    Err("it has no metadata of version 4 or later".into())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::os::yaml::parse_yaml;
    use crate::testing::skip;

    #[test]
    fn our_reading_of_each_code_object_agrees_with_llvm_readelf() {
        let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/kernels");
        for (arch, _) in BUILT_IN {
            let file = kernels.join(format!("known_answer-{arch}.hsaco"));
            let readelf = |tool| Command::new(tool).arg("--notes").arg(&file).output().ok();
            let Some(output) = ["llvm-readelf-19", "llvm-readelf"].into_iter().find_map(readelf)
            else {
                return skip("llvm-readelf is not installed");
            };
            let text = String::from_utf8(output.stdout).unwrap();
            let theirs: Value =
                parse_yaml(text.split_once("---\n").unwrap().1.split_once("...").unwrap().0)
                    .unwrap();
            let ours = CodeObject::find(Some(&kernels), arch).unwrap();
            assert_eq!(theirs["amdhsa.target"], format!("amdgcn-amd-amdhsa--{}", ours.arch));
            assert_eq!(theirs["amdhsa.kernels"].as_array().unwrap().len(), 2);
            for expected in theirs["amdhsa.kernels"].as_array().unwrap() {
                let kernel = ours.kernel(expected[".name"].as_str().unwrap()).unwrap();
                let figures = json!([kernel.symbol, kernel.wave_size, kernel.workgroup().unwrap()]);
                assert_eq!(
                    figures,
                    json!([
                        expected[".symbol"],
                        expected[".wavefront_size"],
                        expected[".reqd_workgroup_size"][0]
                    ])
                );
                let arguments = expected[".args"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|a| json!([a[".offset"], a[".size"], a[".value_kind"]]));
                assert!(
                    arguments
                        .eq(kernel.arguments.iter().map(|a| json!([a.offset, a.size, a.kind])))
                );
            }
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_damaged_code_object_is_read_or_refused_and_a_cut_one_is_refused(
            damage in proptest::collection::vec((0..2500usize, any::<u8>()), 0..8),
            length in 0..4000usize,
        ) {
            let mut bytes = BUILT_IN[3].1.to_vec();
            prop_assert!(CodeObject::parse(bytes[..length].to_vec().into()).is_err());
            damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            for kernel in CodeObject::parse(bytes.into()).iter().flat_map(|object| &object.kernels) {
                prop_assert!(kernel.workgroup().is_err() || kernel.workgroup().unwrap() % kernel.wave_size == 0);
            }
        }
    }
}
