//! The CPU time of differencing and deriving one full pass on eight MI300X, the SDK's time aside.
//!
//!     cargo bench --features internals --bench counters

mod timing;

fn main() {
    let mut pass = rocount_top::testing::counter_pass(8);
    pass();
    println!("instances in a pass: {}", pass());
    timing::report("one pass", 21, 1000, pass);
}
