//! Parses what DRM reports about one client in `/proc/PID/fdinfo/FD`.

use crate::devices::limits::MAX_MEMORY_BYTES;
use crate::model::{PciAddress, Usage};

/// Each kind of engine, and the `drm-engine-*` keys whose times add up to it.
pub const ENGINES: [(Usage, &[&str]); 5] = [
    (Usage::Graphics, &["gfx"]),
    (Usage::Compute, &["compute"]),
    (Usage::Copy, &["dma"]),
    (Usage::Decode, &["dec", "jpeg"]),
    (Usage::Encode, &["enc", "enc_1"]),
];

#[derive(Debug, Default, PartialEq)]
pub struct Client {
    /// `None` before Linux 5.19, whose format has no usable memory or time either.
    pub id: Option<u64>,
    pub pci: PciAddress,
    pub vram: Option<u64>,
    pub gtt: Option<u64>,
    /// Nanoseconds, in the order of [`ENGINES`].
    pub engines: [u64; ENGINES.len()],
}

/// `None` for a descriptor that is not amdgpu's.
pub fn parse(text: &str) -> Option<Client> {
    let mut client = Client::default();
    let mut pci = None;
    for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim();
        match key.trim() {
            "drm-driver" if value != "amdgpu" => return None,
            "drm-pdev" | "pdev" => pci = value.parse().ok(),
            "drm-client-id" => client.id = value.parse().ok(),
            "drm-resident-vram" => client.vram = parse_bytes(value),
            "drm-resident-gtt" => client.gtt = parse_bytes(value),
            "drm-memory-vram" => client.vram = client.vram.or(parse_bytes(value)),
            "drm-memory-gtt" => client.gtt = client.gtt.or(parse_bytes(value)),
            key => {
                let Some(engine) = key.strip_prefix("drm-engine-") else { continue };
                let index = ENGINES.iter().position(|(_, keys)| keys.contains(&engine));
                let time = value.strip_suffix("ns").and_then(|ns| ns.trim().parse().ok());
                if let Some((at, time)) = index.zip(time) {
                    client.engines[at] = client.engines[at].saturating_add(time);
                }
            }
        }
    }
    Some(Client { pci: pci?, ..client })
}

/// The kernel picks the largest unit that divides the value.
fn parse_bytes(text: &str) -> Option<u64> {
    let (number, unit) = text.split_once(' ').unwrap_or((text, ""));
    let power = ["", "KiB", "MiB", "GiB"].iter().position(|known| *known == unit.trim())?;
    number
        .parse::<u64>()
        .ok()?
        .checked_mul(1 << (10 * power))
        .filter(|&bytes| bytes <= MAX_MEMORY_BYTES)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::shared;

    #[test]
    fn the_samples_of_real_kernels() {
        let Some(samples) = shared(Path::new("data/machines/samples/fdinfo")) else { return };
        let read = |name| parse(&fs::read_to_string(samples.join(name)).unwrap()).unwrap();
        let client = |id, pci: &str, [vram, gtt]: [u64; 2], engines| Client {
            id: Some(id),
            pci: pci.parse().unwrap(),
            vram: Some(vram << 10),
            gtt: Some(gtt << 10),
            engines,
        };
        assert_eq!(
            read("amdgpu-drm-memory.txt"),
            client(217, "08:00.0", [2068, 8192], [107_322_799, 0, 0, 0, 0])
        );
        assert_eq!(
            read("amdgpu-drm-resident.txt"),
            client(4, "04:00.0", [44_564, 2392], [0, 46_464_671, 0, 0, 0])
        );
        let old = Client { pci: "04:00.0".parse().unwrap(), ..Client::default() };
        assert_eq!(read("amdgpu-percent.txt"), old);
    }

    #[test]
    fn units_engines_and_other_drivers() {
        let text = "drm-pdev:\t0000:03:00.0\ndrm-resident-vram:\t3 MiB\ndrm-resident-gtt: \t17\n\
            drm-engine-enc:\t5 ns\ndrm-engine-enc_1:\t6 ns\ndrm-engine-capacity-enc:\t2\n";
        let client = parse(text).unwrap();
        assert_eq!((client.vram, client.gtt, client.engines[4]), (Some(3 << 20), Some(17), 11));
        assert_eq!(parse(&format!("drm-driver:\ti915\n{text}")), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_size_is_exact_or_unknown(number in 0..1_u64 << 50, unit in "( KiB| MiB| kB|é)?") {
            let client = parse(&format!("drm-pdev: 03:00.0\ndrm-memory-vram:{number}{unit}")).unwrap();
            prop_assert!(client.vram.is_none_or(|bytes| bytes >= number && bytes % number.max(1) == 0));
        }
    }
}
