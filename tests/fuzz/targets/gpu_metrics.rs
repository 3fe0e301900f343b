#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rocount_top::internals::fuzz::gpu_metrics(bytes));
