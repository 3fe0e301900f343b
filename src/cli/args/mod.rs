//! The commands, and the flags that are their own.

mod global;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use strum::{EnumMessage, VariantArray};

pub use self::global::Options;
use super::describe::Schema;
use super::serve::http::parse_address;
use crate::feed::stream::Limits;
use crate::formats::recording::TimeSpec;
use crate::model::display::{parse_duration, printable};
use crate::model::report::Part;
use crate::os::workload::marks::MAX_NAME_BYTES;

const EXAMPLES: &str = "\
Examples:
  rocount-top                                  The live view
  rocount-top --demo                           The live view of a simulated node
  rocount-top why                              Why the jobs on this machine are slow
  rocount-top why --stacks -- python train.py  And which line of Python keeps the GPU waiting
  rocount-top snapshot --format text           One frame, for reading
  rocount-top stream --interval 250ms --pmc 'XGMI_*' --format csv --output links.csv
  rocount-top --preset roofline                Hardware counters of a job that is running
  rocount-top stat --expect 'SQ_WAVES > 0' -- ./job
  rocount-top list 'temp.*'                    Which temperatures there are
  rocount-top --events --alert 'temp.junction > 95 for 10s'
  rocount-top record night.rec                 Keep frames, for `replay` and `export`
  rocount-top replay night.rec --from 03:10
  rocount-top record run.rec -- python train.py
  rocount-top report run.rec --output run.html  One page on how it did
  rocount-top report run.rec --against base.rec --expect 'change.duration < 5%'
  rocount-top --host 'node[01-16]'             Several machines, through ssh
  rocount-top serve --listen :9942             For Prometheus to scrape
  rocount-top --prometheus localhost:9090      The whole fleet that it scrapes
  rocount-top jobs --prometheus localhost:9090  Which of its jobs lose the most GPU time

Exit status: 0 fine, 1 a check failed, 2 bad usage or a bad input file, 3 any other failure.";

/// What the GPU is really doing, from its hardware counters.
///
/// Without a command it shows the live view, or one text snapshot if there is no terminal.
#[derive(Debug, Parser)]
#[command(name = "rocount-top", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Say why a job is slow: the cause, the time lost and the fix
    Why(WhyOptions),
    /// List each Slurm job or pod across its hosts, by the GPU-hours that it loses
    Jobs(JobsOptions),
    /// Print one frame: every metric at one moment
    Snapshot {
        /// The time that rates are measured over; 0 answers at once, without rates [default: 100ms; with --stacks, 1s]
        #[arg(long, value_name = "T", value_parser = parse_duration)]
        window: Option<Duration>,
    },
    /// Print a frame every interval
    Stream(LimitOptions),
    /// Write frames to a recording, or record a command; with --format or --output, print them too
    Record(RecordOptions),
    /// Begin a named phase, from inside the command of record, stat or why; elsewhere it does nothing
    Mark {
        /// The phase's name
        #[arg(value_name = "NAME", value_parser = phase_name)]
        name: String,
    },
    /// Say how a recorded job did and what to change, or compare it with a base run
    Report(ReportOptions),
    /// Show a recording in the live view
    Replay {
        /// The recording
        #[arg(value_name = "FILE")]
        file: PathBuf,
        /// Begin paused, at this time: 03:10 or 2026-12-25T03:10 (in UTC, unless +02:00, Europe/Berlin or local follows), 10m from the start, or -10m from the end
        #[arg(long, value_name = "TIME", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
        from: Option<TimeSpec>,
    },
    /// Print the frames of a recording
    Export {
        /// The recording
        #[arg(value_name = "FILE")]
        file: PathBuf,
        /// The first time to print: 03:10 or 2026-12-25T03:10 (in UTC, unless +02:00, Europe/Berlin or local follows), 10m from the start, or -10m from the end
        #[arg(long, value_name = "TIME", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
        from: Option<TimeSpec>,
        /// The last time to print, in the same forms
        #[arg(long, value_name = "TIME", value_parser = TimeSpec::parse, allow_hyphen_values = true)]
        to: Option<TimeSpec>,
    },
    /// Serve the latest frame to Prometheus, at /metrics
    Serve {
        /// The address to listen on; :PORT listens on every interface
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9942", value_parser = parse_address)]
        listen: SocketAddr,
    },
    /// List the metrics of each GPU and of the CPU
    List(ListOptions),
    /// Run a command, and print the totals of its run
    Stat(StatOptions),
    /// Check the counters against known answers
    Selftest(SelftestOptions),
    /// Apply our formulas to a counter CSV of rocprofv3, rocprof-compute or rocprof
    Eval(EvalOptions),
    /// Check what counters need, and say how to fix what is missing
    Doctor(DoctorOptions),
    /// Print a shell's completion script
    Completions {
        #[arg(value_name = "SHELL", ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
    /// Print the JSON Schema of frames, or of reports
    Schema {
        #[arg(value_name = "OF", default_value = "frame", ignore_case = true, value_parser = one_of::<Schema>())]
        of: Schema,
    },
    #[command(name = crate::sampler::worker::COMMAND, hide = true)]
    Worker { service: String, arguments: Vec<String> },
    #[command(name = crate::feed::ssh::COMMAND, hide = true)]
    Remote,
    #[command(name = super::measure::COMMAND, hide = true)]
    Measure { pid: u32 },
}

#[derive(Debug, Clone, Copy, Args)]
pub struct LimitOptions {
    /// Stop after this many frames
    #[arg(long, value_name = "N")]
    pub count: Option<NonZeroU64>,
    /// Stop after this long
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    pub duration: Option<Duration>,
}

impl From<LimitOptions> for Limits {
    fn from(LimitOptions { count, duration }: LimitOptions) -> Self {
        Self { count: count.map(NonZeroU64::get), duration }
    }
}

#[derive(Debug, Args)]
pub struct ListOptions {
    /// Part of a name, or a glob
    #[arg(value_name = "PATTERN")]
    pub pattern: Option<String>,
    /// Read AMD's counter_defs.yaml or config.yaml in place of this machine
    #[arg(long, value_name = "FILE", requires = "arch")]
    pub defs: Option<PathBuf>,
    /// The architecture to list, such as gfx942; without --defs, only our own metrics
    #[arg(long, value_name = "ARCH")]
    pub arch: Option<String>,
}

#[derive(Debug, Args)]
pub struct RecordOptions {
    /// The recording; %h stands for the host's name, and %j for the Slurm job's number
    #[arg(value_name = "FILE")]
    pub file: PathBuf,
    /// Add to the file if it exists
    #[arg(long, conflicts_with = "force")]
    pub append: bool,
    #[command(flatten)]
    pub limits: LimitOptions,
    /// Record for as long as this command, after --, runs
    #[arg(value_name = "COMMAND", last = true, conflicts_with_all = ["count", "duration"])]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct ReportOptions {
    /// The recording, or one for each host of a job, or a folder of them
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// Say what changed since this base run: its recording, or a folder with one for each host
    #[arg(long, value_name = "BASE")]
    pub against: Vec<PathBuf>,
    #[command(flatten)]
    pub part: PartOptions,
    #[command(flatten)]
    pub expectations: ExpectOptions,
}

#[derive(Debug, Args)]
pub struct ExpectOptions {
    /// Fail unless this holds, such as 'SQ_WAVES == 16384' or 'vram.peak < 70GiB and not input_starved'
    #[arg(long, value_name = "CONDITION")]
    pub expect: Vec<String>,
    /// A file with one expectation or metric on each line
    #[arg(long, value_name = "FILE")]
    pub expect_file: Vec<PathBuf>,
}

impl ExpectOptions {
    pub fn is_empty(&self) -> bool {
        self.expect.is_empty() && self.expect_file.is_empty()
    }
}

#[derive(Debug, Args)]
pub struct PartOptions {
    /// Judge only the steady phase, without start-up and shutdown
    #[arg(long)]
    steady: bool,
    /// Judge only the phase that `mark NAME` began
    #[arg(long, value_name = "NAME", conflicts_with = "steady", value_parser = phase_name)]
    phase: Option<String>,
}

impl PartOptions {
    pub fn chosen(&self) -> Part {
        match &self.phase {
            Some(name) => Part::Phase(name.clone()),
            None if self.steady => Part::Steady,
            None => Part::Whole,
        }
    }
}

fn phase_name(text: &str) -> Result<String, String> {
    match printable(text.trim()) {
        name if (1..=MAX_NAME_BYTES).contains(&name.len()) => Ok(name.into()),
        _ => Err(format!("a phase's name has 1 to {MAX_NAME_BYTES} bytes")),
    }
}

#[derive(Debug, Args)]
pub struct StatOptions {
    #[command(flatten)]
    pub expectations: ExpectOptions,
    #[command(flatten)]
    pub part: PartOptions,
    /// If the counters do not all fit at once, run the command once for each group of them, so that
    /// every count is exact
    #[arg(long, conflicts_with_all = ["steady", "phase"])]
    pub rerun: bool,
    /// Measure this many times, and give the mean and standard deviation
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub repeat: u32,
    /// The command and its arguments, after --
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct WhyOptions {
    /// Only this job and its GPUs: the pid of its launcher, or of any of its processes
    #[arg(long, value_name = "PID", conflicts_with = "command")]
    pub pid: Option<u32>,
    /// How long to watch; a hang takes 40s to show [default: 10s]
    #[arg(long, value_name = "T", value_parser = parse_duration, conflicts_with = "command")]
    pub duration: Option<Duration>,
    /// Also sample stacks, and run the hardware counters that settle more, at some cost to the job
    #[arg(long)]
    pub deep: bool,
    /// Judge only the phase that `mark NAME` began, in the command or the recording
    #[arg(long, value_name = "NAME", value_parser = phase_name)]
    pub phase: Option<String>,
    /// Judge a recording in place of this machine
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "deep", "pid"])]
    pub recording: Option<PathBuf>,
    /// Run this command, after --, and judge its steady phase
    #[arg(value_name = "COMMAND", last = true)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct JobsOptions {
    /// How long to watch [default: 30s]
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// List the jobs in a recording in place of watching
    #[arg(long, value_name = "FILE", conflicts_with = "duration")]
    pub recording: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct SelftestOptions {
    /// Run a kernel of your own: its code object, or a directory with one for each architecture
    #[arg(long, value_name = "FILE", requires = "kernel")]
    pub code_object: Option<PathBuf>,
    /// The kernel in that code object
    #[arg(long, value_name = "NAME", requires = "code_object")]
    pub kernel: Option<String>,
}

#[derive(Debug, Args)]
pub struct DoctorOptions {
    /// Also write a .tar.gz for a bug report: the results, and the files that --root reads
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct EvalOptions {
    /// The profiler's CSV, plain or gzipped
    #[arg(value_name = "FILE")]
    pub file: PathBuf,
    /// The architecture, such as gfx942 [default: from agent_info.csv or sysinfo.csv beside the file]
    #[arg(long, value_name = "ARCH")]
    pub arch: Option<String>,
    /// AMD's counter_defs.yaml, to evaluate its derived counters too
    #[arg(long, value_name = "FILE")]
    pub defs: Option<PathBuf>,
    /// The number of compute units [default: from the same file]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..4096))]
    pub compute_units: Option<u64>,
    /// The number of compute chiplets (XCCs), such as 8 on an MI300X [default: from the same file]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..64))]
    pub xccs: Option<u64>,
}

/// Parses the name of a variant. Its doc comment is its help.
fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + EnumMessage + Into<&'static str> + Copy + Send + Sync,
{
    let describe = |&variant: &T| {
        let value = PossibleValue::new(variant.into()).aliases(variant.get_serializations());
        match variant.get_documentation() {
            Some(help) => value.help(help),
            None => value,
        }
    };
    PossibleValuesParser::new(T::VARIANTS.iter().map(describe)).try_map(move |name| {
        let variant = T::VARIANTS.iter().find(|variant| describe(variant).matches(&name, true));
        variant.copied().ok_or("not one of the possible values")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_in_the_help_is_accepted() {
        let examples =
            EXAMPLES.lines().filter_map(|line| line.strip_prefix("  ")?.split("  ").next());
        let examples: Vec<_> = examples.collect();
        assert!(examples.len() > 10);
        for example in examples {
            let mut words = Vec::new();
            for (index, part) in example.split('\'').enumerate() {
                let is_quoted = index % 2 == 1;
                words.extend(if is_quoted {
                    vec![part]
                } else {
                    part.split_whitespace().collect()
                });
            }
            let cli =
                Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
            assert!(crate::cli::flags::check(&cli).is_ok(), "{example}");
        }
        assert!(Cli::try_parse_from(["rocount-top", "--demo", "--root", "/"]).is_err());
    }
}
