//! The time to draw 128 hosts of 8 GPUs at 200×60, as far as the terminal's buffer.
//!
//!     cargo bench --features internals --bench fleet

mod timing;

fn main() {
    timing::report("drawing 1,024 GPUs", 21, 20, rocount_top::testing::fleet_screen(128, false));
    timing::report(
        "taking a frame of each host, and drawing",
        21,
        20,
        rocount_top::testing::fleet_screen(128, true),
    );
}
