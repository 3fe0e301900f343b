#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| rocount_top::testing::fuzz::prometheus(bytes));
