//! The figures at which findings begin. `docs/findings.md` explains each.

use crate::model::InputError;

macro_rules! thresholds {
    ($($name:ident = $default:expr, $highest:expr;)*) => {
        #[derive(Debug, Clone, PartialEq)]
        pub struct FindingThresholds { $(pub $name: f64,)* }

        impl Default for FindingThresholds {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl FindingThresholds {
            pub fn entries(&self) -> Vec<(&'static str, f64)> {
                vec![$((stringify!($name), self.$name),)*]
            }

            pub fn set(&mut self, name: &str, value: f64) -> Result<(), InputError> {
                let (place, highest) = match name {
                    $(stringify!($name) => (&mut self.$name, $highest),)*
                    _ => return Err(InputError::unknown("key", name, [$(stringify!($name),)*])),
                };
                if !(0.0..=highest).contains(&value) {
                    let problem = format!("expected a number from 0 to {highest}, found {value}");
                    return Err(InputError::from(problem).at(name));
                }
                *place = value;
                Ok(())
            }
        }
    };
}

const PERCENT: f64 = 100.0;
const YEAR: f64 = 31_536_000.0;

thresholds! {
    waiting = 15.0, PERCENT;
    saturated = 85.0, PERCENT;
    cpu_wait = 25.0, PERCENT;
    stalled = 5.0, PERCENT;
    stall_seconds = 0.5, YEAR;
    hung_seconds = 30.0, YEAR;
    idle_seconds = 8.0, YEAR;
    held_gib = 1.0, 1e6;
    full_seconds = 3600.0, YEAR;
    vector = 50.0, PERCENT;
    cache = 70.0, PERCENT;
    few_units = 30.0, PERCENT;
    link = 60.0, PERCENT;
    behind = 20.0, PERCENT;
    slowed = 10.0, PERCENT;
    other_job = 10.0, PERCENT;
}
