//! The tables of one GPU: its `gpu_metrics`, and each partition's `xcp_metrics`.

use std::borrow::Cow;
use std::time::Duration;

use super::layout::Family;
use super::{MetricsFile, Scope};
use crate::devices::amd::Gpu;
use crate::model::PciAddress;
use crate::os::sysfs::Attribute;

pub struct Tables {
    whole: Option<MetricsFile>,
    /// Each with the part of the GPU's table to use if it has none.
    partitions: Vec<(Option<MetricsFile>, Scope)>,
}

impl Tables {
    pub fn open(gpu: &Gpu) -> Self {
        let open = |path, family| Some(MetricsFile::new(Attribute::if_present(path)?, family));
        let partitions = gpu.partitions().iter().map(|part| {
            let scope = Scope::Partition { index: part.index.into(), xccs: part.node.xcc_count() };
            (open(part.directory.join("xcp/xcp_metrics"), Family::Partition), scope)
        });
        let whole = open(gpu.directory.join("gpu_metrics"), Family::Device);
        Self { whole, partitions: partitions.collect() }
    }

    /// Returns whether any table has a new layout.
    pub fn refresh(&mut self, now: Duration) -> bool {
        let mut has_new_layout = false;
        if let Some(table) = &mut self.whole {
            has_new_layout |= table.refresh(now, None);
        }
        for table in self.partitions.iter_mut().flat_map(|(table, _)| table) {
            has_new_layout |= table.refresh(now, self.whole.as_ref());
        }
        has_new_layout
    }

    pub fn drop_baselines(&mut self) {
        let partitions = self.partitions.iter_mut().flat_map(|(table, _)| table);
        for table in partitions.chain(&mut self.whole) {
            table.drop_baseline();
        }
    }

    /// Agent 0 is the GPU. A partition uses its own table if that has ever been decoded.
    pub fn of_agent(&self, index: usize) -> (Option<&MetricsFile>, Scope) {
        match index.checked_sub(1).map(|at| &self.partitions[at]) {
            None => (self.whole.as_ref(), Scope::Whole),
            Some((Some(table), _)) if table.layout().is_some() => (Some(table), Scope::Whole),
            Some((_, scope)) => (self.whole.as_ref(), *scope),
        }
    }

    /// Discrete GPUs have versions 1.x, and APUs all later ones.
    pub fn is_of_apu(&self) -> bool {
        let layout = self.whole.as_ref().and_then(MetricsFile::layout);
        layout.is_some_and(|layout| !layout.version.starts_with("1."))
    }

    /// Why the last read of the GPU's table failed.
    pub fn fault(&self) -> Option<Cow<'static, str>> {
        self.whole.as_ref()?.latest().err()?.cause
    }

    pub fn log_version(&self, pci: PciAddress) {
        match self.whole.as_ref().and_then(MetricsFile::layout) {
            Some(layout) => tracing::info!(%pci, layout.version, layout.size, "found gpu_metrics"),
            None => tracing::warn!(%pci, cause = self.fault().as_deref(), "no usable gpu_metrics"),
        }
    }
}
