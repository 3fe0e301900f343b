//! AMD GPU code objects: which architecture each is for, and what its kernels need.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use object::LittleEndian;
use object::elf::{EM_AMDGPU, ET_DYN, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use serde::Deserialize;

use crate::model::display::printable;
use crate::model::{Gap, GapKind, InputContext, InputError};

const MAX_FILE_BYTES: u64 = 256 << 20;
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
    max_workgroup_size: u32,
    #[serde(rename = ".reqd_workgroup_size")]
    required_workgroup_size: Option<[u32; 3]>,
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
    pub fn workgroup_size(&self) -> Result<u32, InputError> {
        let size = match self.required_workgroup_size {
            None => Some(self.max_workgroup_size.min(256)),
            Some([x, 1, 1]) => Some(x),
            Some(_) => None,
        };
        let is_usable = |size: &u32| {
            size.is_power_of_two()
                && [32, 64].contains(&self.wave_size)
                && (self.wave_size..=1024).contains(size)
        };
        size.filter(is_usable).ok_or_else(|| {
            let name = printable(&self.name);
            format!("{name} needs a workgroup that is not a row of whole waves").into()
        })
    }
}

impl CodeObject {
    pub fn built_in(arch: &str) -> Result<Self, Gap> {
        let Some((_, bytes)) = BUILT_IN.iter().find(|(name, _)| *name == arch) else {
            let gap = GapKind::Unsupported.because(format!("no kernel is built in for {arch}"));
            return Err(gap.with_fix("give one with --code-object"));
        };
        Ok(Self::parse(Cow::Borrowed(bytes)).expect("the built-in code objects are valid"))
    }

    /// The file at `path`, or the first in that directory, that is for `arch`.
    pub fn find(path: &Path, arch: &str) -> Result<Self, InputError> {
        if !path.is_dir() {
            let object = Self::read(path)?;
            if object.arch != arch {
                return Err(format!("{} is for {}, not {arch}", path.display(), object.arch).into());
            }
            return Ok(object);
        }
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let mut files: Vec<_> =
            entries.map(|entry| entry.path()).filter(|file| file.is_file()).collect();
        files.sort_unstable();
        let found =
            files.iter().flat_map(|file| Self::read(file)).find(|object| object.arch == arch);
        found.ok_or_else(|| format!("{} holds no code object for {arch}", path.display()).into())
    }

    pub fn read(path: &Path) -> Result<Self, InputError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|source| InputError::Unreadable { path: path.into(), source })?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(InputError::TooLarge { path: path.into(), limit: MAX_FILE_BYTES });
        }
        Self::parse(bytes.into()).at(format_args!("{} is no AMD GPU code object", path.display()))
    }

    fn parse(bytes: Cow<'static, [u8]>) -> Result<Self, InputError> {
        if bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") {
            return Err("it is a bundle; build it with --no-gpu-bundle-output".into());
        }
        let Metadata { target, kernels } = metadata(&bytes)?;
        let arch =
            target.split_once("--").and_then(|(_, id)| id.split(':').next()).unwrap_or(&target);
        Ok(Self { arch: printable(arch).into(), kernels, bytes })
    }

    pub fn kernel(&self, name: &str) -> Result<&Kernel, InputError> {
        let found = self.kernels.iter().find(|kernel| kernel.name == name || kernel.symbol == name);
        let names = self.kernels.iter().map(|kernel| &kernel.name);
        found.ok_or_else(|| InputError::unknown("kernel", name, names))
    }
}

fn metadata(bytes: &[u8]) -> Result<Metadata, InputError> {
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
                    .map_err(|error| format!("its metadata is unusable: {error}").into());
            }
        }
    }
    Err("it has no metadata of version 4 or later".into())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use serde_json::Value;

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
            let yaml = text.split_once("---\n").unwrap().1.split_once("...").unwrap().0;
            let theirs: Value = parse_yaml(yaml).unwrap();
            let ours = CodeObject::find(&kernels, arch).unwrap();
            assert_eq!(theirs["amdhsa.target"], format!("amdgcn-amd-amdhsa--{}", ours.arch));
            assert_eq!(theirs["amdhsa.kernels"].as_array().unwrap().len(), 2);
            for expected in theirs["amdhsa.kernels"].as_array().unwrap() {
                let kernel = ours.kernel(expected[".name"].as_str().unwrap()).unwrap();
                assert_eq!(expected[".symbol"], kernel.symbol);
                assert_eq!(expected[".wavefront_size"], kernel.wave_size);
                assert_eq!(expected[".reqd_workgroup_size"][0], kernel.workgroup_size().unwrap());
                let arguments = expected[".args"].as_array().unwrap();
                assert_eq!(arguments.len(), kernel.arguments.len());
                for (expected, argument) in arguments.iter().zip(&kernel.arguments) {
                    assert_eq!(expected[".offset"], argument.offset);
                    assert_eq!(expected[".size"], argument.size);
                    assert_eq!(expected[".value_kind"], argument.kind);
                }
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
            for (at, byte) in damage {
                bytes[at] = byte;
            }
            for kernel in CodeObject::parse(bytes.into()).iter().flat_map(|object| &object.kernels) {
                prop_assert!(kernel.workgroup_size().ok().is_none_or(|size| size % kernel.wave_size == 0));
            }
        }
    }
}
