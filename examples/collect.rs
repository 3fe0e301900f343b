//! Counts around a closure: `cargo run --example collect -- cpu.page_faults SQ_WAVES`

use rocount_top::{Error, Machine};

fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut metrics: Vec<_> = arguments.iter().map(String::as_str).collect();
    if metrics.is_empty() {
        metrics.push("cpu.page_faults");
    }
    let (block, counts) = Machine::local().collect(&metrics, || vec![1_u8; 64 << 20])?;
    println!("filled {} bytes", block.len());
    for (agent, totals) in &counts {
        for (metric, total) in totals {
            match total {
                Ok(total) => println!("{agent} {metric} {total}"),
                Err(missing) => println!("{agent} {metric} {missing}"),
            }
        }
    }
    Ok(())
}
