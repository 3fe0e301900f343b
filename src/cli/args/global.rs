//! The flags that commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::one_of;
use crate::analysis::OwnedBy;
use crate::devices::amd::xgmi::SmiRoute;
use crate::devices::demo::Scenario;
use crate::formats::Format;
use crate::formats::prometheus::MetricNames;
use crate::model::display::parse_interval;

// None of these has a default here, which would hide the config file's.
#[derive(Debug, Args)]
pub struct Options {
    /// Read sys/, proc/ and dev/ under DIR: a host's, mounted in a container, or a captured tree
    #[arg(long, global = true, value_name = "DIR", help_heading = "Agents")]
    pub root: Option<PathBuf>,
    /// Show a simulated node in place of this machine
    #[arg(long, global = true, value_name = "SCENARIO", help_heading = "Agents", conflicts_with = "root",
          num_args = 0..=1, require_equals = true, default_missing_value = "training", ignore_case = true,
        value_parser = one_of::<Scenario>())]
    pub demo: Option<Scenario>,
    /// The simulation's seed
    #[arg(long, global = true, value_name = "N", help_heading = "Agents")]
    pub seed: Option<u64>,
    /// Only these agents (GPUs, partitions or the CPU), by id, PCI address or UUID
    #[arg(
        long,
        global = true,
        value_name = "LIST",
        help_heading = "Agents",
        value_delimiter = ','
    )]
    pub agent: Vec<String>,

    /// Only your own GPUs
    #[arg(long, global = true, value_name = "BY", help_heading = "Agents", num_args = 0..=1,
          require_equals = true, default_missing_value = "user", ignore_case = true,
        value_parser = one_of::<OwnedBy>())]
    pub mine: Option<OwnedBy>,

    /// Watch these hosts through ssh, such as a,b or node[01-16]
    #[arg(long, global = true, value_name = "LIST", help_heading = "Several machines")]
    pub host: Vec<String>,
    /// The program to run in place of ssh, with any options
    #[arg(long, global = true, value_name = "COMMAND", help_heading = "Several machines")]
    pub ssh: Option<String>,
    /// The command that runs rocount-top on the hosts, if it is not on their PATH
    #[arg(long, global = true, value_name = "COMMAND", help_heading = "Several machines")]
    pub remote_command: Option<String>,
    /// Watch every host that this Prometheus server scrapes
    #[arg(long, global = true, value_name = "URL", help_heading = "Several machines",
          conflicts_with_all = ["host", "root", "demo", "agent", "pmc", "preset", "pmc_file", "define", "all", "stacks", "events", "alert"])]
    pub prometheus: Option<String>,
    /// Send this header to Prometheus, as 'Name: value', or each line of @FILE
    #[arg(long, global = true, value_name = "HEADER", help_heading = "Several machines")]
    pub prometheus_header: Vec<String>,

    /// The time between frames, from 10ms [default: 1s; for stat, why and a recorded command's first 10m, 100ms]; export joins frames to this length
    #[arg(long, global = true, value_name = "T", help_heading = "Metrics", value_parser = parse_interval)]
    pub interval: Option<Duration>,
    /// Collect these metrics, by name or glob, in place of the default counters; sensors stay
    #[arg(
        long,
        global = true,
        value_name = "LIST",
        help_heading = "Metrics",
        value_delimiter = ','
    )]
    pub pmc: Vec<String>,
    /// Collect the metrics of a preset: overview, compute, memory, cache, roofline, or one that you saved
    #[arg(
        long,
        global = true,
        value_name = "NAME",
        help_heading = "Metrics",
        value_delimiter = ','
    )]
    pub preset: Vec<String>,
    /// Collect the counters in a rocprofv3 input file: text, JSON or YAML
    #[arg(long, global = true, value_name = "FILE", help_heading = "Metrics")]
    pub pmc_file: Option<PathBuf>,
    /// Define a metric of your own, such as 'waves_per_cu=reduce(SQ_WAVES,sum)/CU_NUM'
    #[arg(long, global = true, value_name = "NAME=EXPR", help_heading = "Metrics")]
    pub define: Vec<String>,
    /// Collect every sensor, and each field of the firmware's table as gpu_metrics.FIELD
    #[arg(long, global = true, help_heading = "Metrics")]
    pub all: bool,
    /// Sample the Python stacks of the processes on the GPUs, so that findings name a line
    #[arg(long, global = true, help_heading = "Metrics")]
    pub stacks: bool,
    /// How to read the XGMI event groups [default: auto]
    #[arg(long, global = true, value_name = "ROUTE", help_heading = "Metrics", ignore_case = true,
        value_parser = one_of::<SmiRoute>())]
    pub smi: Option<SmiRoute>,

    /// Report the driver's faults, resets and evictions. While we listen, the driver refuses to change a GPU's partition mode
    #[arg(long, global = true, help_heading = "Events")]
    pub events: bool,
    /// Raise an event when this holds, such as 'temp.junction > 95 for 10s' or 'hung or vram.used > 95%'
    #[arg(long, global = true, value_name = "CONDITION", help_heading = "Events")]
    pub alert: Vec<String>,

    /// The output format [default: json for snapshot, stream, export and eval, else text]
    #[arg(long, global = true, value_name = "FORMAT", help_heading = "Output", ignore_case = true,
        value_parser = one_of::<Format>())]
    pub format: Option<Format>,
    /// Which metric names to give Prometheus [default: rocount]
    #[arg(long, global = true, value_name = "NAMES", help_heading = "Output", ignore_case = true,
        value_parser = one_of::<MetricNames>())]
    pub metric_names: Option<MetricNames>,
    /// Write to FILE, which must not exist yet; %h stands for the host's name, and %j for the Slurm job's number
    #[arg(long, global = true, value_name = "FILE", help_heading = "Output")]
    pub output: Option<PathBuf>,
    /// Let --output, --bundle and record replace an existing file, and selftest use a GPU that is busy
    #[arg(long, global = true, help_heading = "Output")]
    pub force: bool,

    /// Append a log to FILE, for a bug report
    #[arg(long, global = true, value_name = "FILE", help_heading = "Output")]
    pub log: Option<PathBuf>,

    /// The colours: dark, light, colourblind, mono, or one of your own
    #[arg(long, global = true, value_name = "NAME", help_heading = "Appearance")]
    pub theme: Option<String>,
    /// Draw with ASCII characters only
    #[arg(long, global = true, help_heading = "Appearance")]
    pub ascii: bool,
    /// Show times on the screen in UTC, and not in the local zone
    #[arg(long, global = true, help_heading = "Appearance")]
    pub utc: bool,
    /// Read FILE in place of $XDG_CONFIG_HOME/rocount-top/config.toml
    #[arg(long, global = true, value_name = "FILE", help_heading = "Appearance")]
    pub config: Option<PathBuf>,
}

impl Options {
    pub fn asks_to_measure(&self) -> bool {
        let lists = [&self.pmc, &self.preset, &self.define, &self.alert];
        self.pmc_file.is_some() || lists.iter().any(|list| !list.is_empty())
    }

    pub fn wants_stacks(&self) -> bool {
        self.stacks || self.format == Some(Format::Folded)
    }

    pub fn is_remote(&self) -> bool {
        !self.host.is_empty() || self.prometheus.is_some()
    }
}
