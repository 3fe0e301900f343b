use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

/// Something that has metrics: the CPU, a GPU or one partition of a GPU.
#[derive(Debug, Clone, PartialEq)]
pub struct Agent {
    pub id: AgentId,
    pub identity: Identity,
}

impl Agent {
    /// Whether `name` is this agent's id, PCI address or UUID, or its parent's id.
    pub fn is_named(&self, name: &str) -> bool {
        let same = |own: &str| own.eq_ignore_ascii_case(name);
        let Identity { pci, uuid, .. } = &self.identity;
        same(&self.id.to_string())
            || self.id.parent().is_some_and(|parent| same(&parent.to_string()))
            || pci.is_some_and(|pci| name.parse() == Ok(pci))
            || uuid.as_deref().is_some_and(|id| same(id) || same(id.trim_start_matches("GPU-")))
    }
}

/// What a source knows about an agent before the sampler numbers it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Identity {
    pub name: String,
    /// `None` for the CPU.
    pub vendor: Option<Vendor>,
    /// The board's, such as `102-G30211-00`. Recordings do not keep it.
    pub part_number: Option<String>,
    pub arch: Option<String>,
    pub pci: Option<PciAddress>,
    pub uuid: Option<String>,
    pub hip_index: Option<u32>,
    pub partition: Option<u8>,
    pub compute_units: Option<u32>,
    /// How much of its GPU a partition is, from 0 to 1, where they need not be of one size.
    pub gpu_share: Option<f64>,
    /// An integrated GPU, whose real capacity is system memory rather than VRAM.
    pub integrated: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

/// Sorts as agents are listed: each GPU followed by its partitions, then the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum AgentId {
    Gpu { index: u32, partition: Option<u8> },
    Cpu,
}

impl AgentId {
    pub fn kind(self) -> AgentKind {
        match self {
            Self::Cpu => AgentKind::Cpu,
            Self::Gpu { partition: None, .. } => AgentKind::Gpu,
            Self::Gpu { partition: Some(_), .. } => AgentKind::Partition,
        }
    }

    pub fn parent(self) -> Option<Self> {
        match self {
            Self::Gpu { index, partition: Some(_) } => Some(Self::Gpu { index, partition: None }),
            _ => None,
        }
    }
}

impl FromStr for AgentId {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        if text == "cpu" {
            return Ok(Self::Cpu);
        }
        let numbers = text.strip_prefix("gpu").ok_or(())?;
        let (index, partition) = match numbers.split_once('.') {
            Some((index, partition)) => (index, Some(partition)),
            None => (numbers, None),
        };
        Ok(Self::Gpu {
            index: index.parse().map_err(drop)?,
            partition: partition.map(str::parse).transpose().map_err(drop)?,
        })
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu { index, partition: None } => write!(f, "gpu{index}"),
            Self::Gpu { index, partition: Some(partition) } => write!(f, "gpu{index}.{partition}"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentKind {
    Cpu,
    Gpu,
    Partition,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[derive(EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Active,
    Asleep,
    Unresponsive,
    Gone,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PciAddress {
    pub domain: u32,
    /// Bus in bits 8 to 15, device in 3 to 7, function in 0 to 2.
    pub location: u16,
}

impl PciAddress {
    pub fn function(self) -> u8 {
        (self.location & 7) as u8
    }

    pub fn without_function(self) -> Self {
        Self { location: self.location & !7, ..self }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (bus, device) = (self.location >> 8, (self.location >> 3) & 0x1f);
        write!(f, "{:04x}:{bus:02x}:{device:02x}.{}", self.domain, self.function())
    }
}

/// Reads `0000:05:00.0`, or `05:00.0` as `lspci` prints it.
impl FromStr for PciAddress {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let hex = |digits: Option<&str>, max: u32| {
            digits.and_then(|d| u32::from_str_radix(d, 16).ok()).filter(|&n| n <= max).ok_or(())
        };
        let (slot, function) = text.split_once('.').ok_or(())?;
        let mut parts = slot.rsplitn(3, ':');
        let device = hex(parts.next(), 0x1f)?;
        let bus = hex(parts.next(), 0xff)?;
        let domain = hex(parts.next().or(Some("0")), u32::MAX)?;
        let location = (bus << 8 | device << 3 | hex(Some(function), 7)?) as u16;
        Ok(Self { domain, location })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_partition_answers_to_its_parent_and_its_address() {
        let agent = Agent {
            id: AgentId::Gpu { index: 1, partition: Some(3) },
            identity: Identity {
                pci: "0000:c5:00.0".parse().ok(),
                uuid: Some("GPU-00ab".into()),
                ..Identity::default()
            },
        };
        for name in ["gpu1.3", "GPU1", "0000:C5:00.0", "c5:00.0", "GPU-00ab", "00AB"] {
            assert!(agent.is_named(name), "{name}");
        }
        for name in ["gpu1.2", "gpu", "c5:00.1", "c5:20.0", ""] {
            assert!(!agent.is_named(name), "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn pci_addresses_survive_printing(domain: u32, location: u16) {
            let address = PciAddress { domain, location };
            prop_assert_eq!(address.to_string().parse(), Ok(address));
        }
    }
}
