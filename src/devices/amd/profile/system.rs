//! The file beside the counters that describes the GPUs: rocprofv3's `PREFIX_agent_info.csv`, or
//! rocprof-compute's `sysinfo.csv`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::gpu::ProfiledGpu;
use super::limits::{MAX_AGENTS, too_many};
use super::sheet::{Row, Sheet, same_name};
use crate::model::{InputContext, InputError};

const SYSINFO: &str = "sysinfo.csv";

#[derive(Default)]
pub struct SystemInfo {
    pub file_name: String,
    /// Only `sysinfo.csv` gives it.
    pub l2_channels: Option<usize>,
    agents: Vec<Agent>,
}

struct Agent {
    gpu: ProfiledGpu,
    /// Its `Agent_Id` under each `--agent-index` of rocprofv3, the default first.
    ids: Vec<String>,
}

impl SystemInfo {
    /// Empty if there is no such file.
    pub fn beside(counter_file: &Path) -> Result<Self, InputError> {
        let Some(path) = Self::path_beside(counter_file) else { return Ok(Self::default()) };
        let system = match path.ends_with(SYSINFO) {
            true => read_sysinfo(&path)?,
            false => Self { agents: read_agent_info(&path)?, ..Self::default() },
        };
        Ok(Self { file_name: path.file_name().unwrap_or_default().display().to_string(), ..system })
    }

    pub fn path_beside(counter_file: &Path) -> Option<PathBuf> {
        let sysinfo = counter_file.with_file_name(SYSINFO);
        agent_info_path(counter_file).into_iter().chain([sysinfo]).find(|path| path.exists())
    }

    pub fn gpus(&self) -> impl Iterator<Item = &ProfiledGpu> {
        self.agents.iter().map(|agent| &agent.gpu)
    }

    /// The GPU that each of a counter file's agents is, in their order, if all can be told.
    pub fn identify(&self, ids: &BTreeSet<&str>) -> Option<Vec<ProfiledGpu>> {
        let first = self.agents.first()?;
        let by_numbering = (0..first.ids.len()).find_map(|numbering| {
            let find = |id: &&str| {
                // Older versions write a bare number.
                let id = if id.parse::<u32>().is_ok() { &format!("Agent {id}") } else { *id };
                self.agents.iter().find(|agent| same_name(&agent.ids[numbering], id))
            };
            ids.iter().map(|id| Some(find(id)?.gpu.clone())).collect()
        });
        let are_alike = self.gpus().all(|gpu| *gpu == first.gpu);
        by_numbering.or_else(|| are_alike.then(|| vec![first.gpu.clone(); ids.len()]))
    }
}

fn agent_info_path(counter_file: &Path) -> Option<PathBuf> {
    let (prefix, _) = counter_file.file_name()?.to_str()?.rsplit_once("counter_collection")?;
    Some(counter_file.with_file_name(format!("{prefix}agent_info.csv")))
}

fn open(path: &Path, known_column: &str) -> Result<Sheet, InputError> {
    Sheet::open(path, known_column, |column| same_name(column, known_column))
}

fn read_agent_info(path: &Path) -> Result<Vec<Agent>, InputError> {
    let mut sheet = open(path, "Agent_Type")?;
    let mut agents = Vec::new();
    while let Some(row) = sheet.next_row().at(path.display())? {
        let text = |column| row.text(row.header.column(&[column]));
        match text("Agent_Type").to_uppercase().as_str() {
            "GPU" => {}
            "CPU" | "UNK" => continue,
            _ => return Err(row.error("Agent_Type is neither CPU nor GPU").at(path.display())),
        }
        if agents.len() == MAX_AGENTS {
            return Err(row.error(too_many(MAX_AGENTS, "agents")).at(path.display()));
        }
        let node = |column| -> Result<_, InputError> {
            let number = number(&row, column).at(path.display())?;
            Ok(number.map_or("no agent".into(), |number| format!("Agent {number}")))
        };
        let ids = vec![node("Logical_Node_Id")?, node("Node_Id")?, format!("GPU {}", agents.len())];
        agents.push(Agent { gpu: gpu_of_agent_info(&row).at(path.display())?, ids });
    }
    Ok(agents)
}

fn gpu_of_agent_info(row: &Row) -> Result<ProfiledGpu, InputError> {
    let figure = |column| figure(row, column);
    let simds_per_unit = figure("Simd_Per_Cu")?;
    let from_simds = figure("Simd_Count")?.zip(simds_per_unit).map(|(all, each)| all / each);
    Ok(ProfiledGpu {
        compute_units: figure("Cu_Count")?.or(from_simds),
        simds_per_unit,
        shader_arrays: figure("Array_Count")?,
        arrays_per_engine: figure("Simd_Arrays_Per_Engine")?,
        wave_size: figure("Wave_Front_Size")?,
        xccs: figure("Num_Xcc")?,
        ..gpu_named_in(row, "Name")?
    })
}

fn read_sysinfo(path: &Path) -> Result<SystemInfo, InputError> {
    let mut sheet = open(path, "gpu_arch")?;
    let Some(row) = sheet.next_row().at(path.display())? else { return Ok(SystemInfo::default()) };
    let gpu = gpu_of_sysinfo(&row).at(path.display())?;
    let l2_channels = figure(&row, "total_l2_chan").at(path.display())?;
    Ok(SystemInfo {
        l2_channels: l2_channels.map(|count| count as usize),
        agents: vec![Agent { gpu, ids: Vec::new() }],
        ..SystemInfo::default()
    })
}

fn gpu_of_sysinfo(row: &Row) -> Result<ProfiledGpu, InputError> {
    let figure = |column| figure(row, column);
    Ok(ProfiledGpu {
        compute_units: figure("cu_per_gpu")?,
        simds_per_unit: figure("simd_per_cu")?,
        // Expressions only ever divide these two, for the number of engines.
        shader_arrays: figure("se_per_gpu")?,
        arrays_per_engine: Some(1),
        wave_size: figure("wave_size")?,
        xccs: figure("num_xcd")?,
        ..gpu_named_in(row, "gpu_arch")?
    })
}

fn gpu_named_in(row: &Row, column: &str) -> Result<ProfiledGpu, InputError> {
    match row.text(row.header.column(&[column])) {
        "" => Err(row.error(format!("{column} does not give the architecture"))),
        arch => Ok(ProfiledGpu::new(arch)),
    }
}

/// `None` also for 0, which the profilers write for what they do not know.
fn figure(row: &Row, column: &str) -> Result<Option<u64>, InputError> {
    Ok(number(row, column)?.filter(|&number| number > 0))
}

fn number(row: &Row, column: &str) -> Result<Option<u64>, InputError> {
    let Some(column) = row.header.column(&[column]) else { return Ok(None) };
    Ok(row.count(column)?.map(|number| number as u64))
}
