//! Finds a process's Slurm job, container and pod in the names of its control groups.

const CONTAINER_ID_LENGTH: usize = 64;
/// As `docker ps` shows it.
const SHORT_ID_LENGTH: usize = 12;

#[derive(Debug, Default, PartialEq)]
pub struct Membership {
    pub job: Option<String>,
    pub container: Option<String>,
    pub pod: Option<String>,
}

impl Membership {
    /// Parses `/proc/PID/cgroup`, of cgroup v1 or v2, and with either of Kubernetes's drivers.
    pub fn parse(text: &str) -> Self {
        let find = |marker: &str, parse: fn(&str) -> Option<String>| {
            let paths = text.lines().filter_map(|line| line.trim().splitn(3, ':').nth(2));
            let paths = paths.filter(|path| path.contains(marker));
            paths.flat_map(|path| path.rsplit('/')).find_map(parse)
        };
        Self { job: find("slurm", job), container: find("", container), pod: find("kubepods", pod) }
    }
}

/// `job_4182`
fn job(component: &str) -> Option<String> {
    component.strip_prefix("job_")?.parse::<u64>().ok().map(|id| id.to_string())
}

/// The id alone, or as in `cri-containerd-ID.scope`.
fn container(component: &str) -> Option<String> {
    let id = component.trim_end_matches(".scope").rsplit('-').next()?;
    let is_id = id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|b| b.is_ascii_hexdigit());
    is_id.then(|| id[..SHORT_ID_LENGTH].into())
}

/// `podUID`, or `kubepods-burstable-podUID.slice` with `_` for each `-`.
fn pod(component: &str) -> Option<String> {
    let uid = component.trim_end_matches(".slice").rsplit_once("pod")?.1.replace('_', "-");
    let is_uid =
        (32..=36).contains(&uid.len()) && uid.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    is_uid.then_some(uid)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const POD: &str = "0f6a3c2e-5b1d-4e7a-9c88-1d2e3f4a5b6c";

    fn found(text: &str) -> [Option<String>; 3] {
        let Membership { job, container, pod } = Membership::parse(text);
        [job, container, pod]
    }

    #[test]
    fn slurm_docker_podman_and_kubernetes() {
        let id = "3f".repeat(32);
        let some = |text: &str| Some(text.to_owned());
        let short = some("3f3f3f3f3f3f");
        for slurm in [
            "0::/system.slice/slurmstepd.scope/job_4182/step_0/user/task_0",
            "9:cpu:/\r\n4:devices:/slurm_node7/uid_1000/job_4182/step_batch\r\n",
        ] {
            assert_eq!(found(slurm), [some("4182"), None, None]);
        }
        for engine in [format!("docker/{id}"), format!("a.slice/libpod-{id}.scope/container")] {
            assert_eq!(found(&format!("0::/{engine}")), [None, short.clone(), None]);
        }
        let slice = format!("kubepods-burstable-pod{}.slice", POD.replace('-', "_"));
        for kubernetes in [
            format!(
                "0::/kubepods.slice/kubepods-burstable.slice/{slice}/cri-containerd-{id}.scope"
            ),
            format!("3:memory:/kubepods/besteffort/pod{POD}/{id}"),
        ] {
            assert_eq!(found(&kubernetes), [None, short.clone(), some(POD)]);
        }
        assert_eq!(found("0::/user.slice/job_1/session-3.scope"), [None, None, None]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn only_ids_come_out(text in "(0::|/|slurm|job_|kubepods|pod|[0-9a-f]{16}|-|\x1b|é|\n){0,24}") {
            for id in found(&text).into_iter().flatten() {
                prop_assert!(id.chars().all(|c| c.is_ascii_hexdigit() || c == '-'));
            }
        }
    }
}
