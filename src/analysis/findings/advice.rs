//! Looks up the texts of `assets/advice.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};

use crate::model::Vendor;

#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Advice {
    AddWorkers,
    CheaperInput,
    LoaderThread,
    FasterStorage,
    Prefetch,
    OverlapHostWork,
    FewerLaunches,
    RaiseQuota,
    WidenAffinity,
    MoveRivals,
    PinMemory,
    CopyLess,
    FasterCheckpoints,
    MovePeriodicWork,
    FindPeriodicWait,
    DumpStacks,
    FindMissingRank,
    FixBlockedLine,
    FreeMemory,
    StopGrowth,
    FitMemory,
    UseMatrixUnits,
    MoreParallelWork,
    RegularAccess,
    LessTraffic,
    FixStraggler,
    SeparateJobs,
    ImproveCooling,
    RaiseCap,
    CheckPower,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Text {
    ForAll(String),
    ByVendor { amd: String, nvidia: String, other: String },
}

static TEXTS: LazyLock<HashMap<String, Text>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../assets/advice.toml")).expect("advice.toml is valid")
});

impl Advice {
    pub fn text(self, vendor: Option<Vendor>) -> &'static str {
        match (&TEXTS[<&str>::from(self)], vendor) {
            (Text::ForAll(text), _)
            | (Text::ByVendor { amd: text, .. }, Some(Vendor::Amd))
            | (Text::ByVendor { nvidia: text, .. }, Some(Vendor::Nvidia))
            | (Text::ByVendor { other: text, .. }, None) => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_a_text_and_none_names_another_vendors_tools() {
        assert_eq!(TEXTS.len(), Advice::VARIANTS.len());
        for advice in Advice::VARIANTS {
            let [amd, nvidia] = [Vendor::Amd, Vendor::Nvidia].map(|it| advice.text(Some(it)));
            assert!(!amd.contains("CUDA") && !amd.contains("nvidia"), "{amd}");
            assert!(!nvidia.contains("HIP") && !nvidia.contains("amd"), "{nvidia}");
        }
    }
}
