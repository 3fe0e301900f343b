//! Finds a process's Slurm job, container and pod in the names of its control groups.

const CONTAINER_ID_LENGTH: usize = 64;
/// As `docker ps` shows it.
const SHORT_ID_LENGTH: usize = 12;
/// A SLUID, Slurm's unique id of a job, is `s` and this many digits of Crockford's base 32.
const SLUID_DIGITS: usize = 13;
const BASE_32: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

#[derive(Debug, Default, PartialEq)]
pub struct Membership {
    pub job: Option<String>,
    /// From Slurm 26.05 on, this names a job's group in place of its number.
    pub sluid: Option<String>,
    pub container: Option<String>,
    pub pod: Option<String>,
}

impl Membership {
    /// Parses `/proc/PID/cgroup`, of cgroup v1 or v2, and with either of Kubernetes's drivers.
    /// Seen from another cgroup namespace, a path has `..` in place of its first components.
    pub fn parse(text: &str) -> Self {
        let paths = text.lines().filter_map(|line| line.trim().splitn(3, ':').nth(2));
        let paths = paths.map(|path| path.trim_end_matches(" (deleted)"));
        // A runtime may name one group `SLICE:RUNTIME:ID`.
        let all = paths.clone().flat_map(|path| path.rsplit(['/', ':']));
        let of_slurm = paths.filter(|path| path.contains("slurm") || path.contains("/step_"));
        let of_slurm = of_slurm.flat_map(|path| path.rsplit('/'));
        Self {
            job: of_slurm.clone().find_map(job),
            sluid: of_slurm.clone().find_map(sluid),
            container: all.clone().find_map(container),
            pod: all.clone().find_map(pod),
        }
    }
}

/// `job_4182`
fn job(component: &str) -> Option<String> {
    component.strip_prefix("job_")?.parse::<u64>().ok().map(|id| id.to_string())
}

/// `s8FXJ2R0M3QT00`
fn sluid(component: &str) -> Option<String> {
    let digits = component.strip_prefix('s')?;
    let is_sluid = digits.len() == SLUID_DIGITS && digits.chars().all(|c| BASE_32.contains(c));
    is_sluid.then(|| component.into())
}

/// The id alone, or as in `cri-containerd-ID.scope`.
fn container(component: &str) -> Option<String> {
    let id = component.trim_end_matches(".scope").rsplit('-').next()?;
    let is_id = id.len() == CONTAINER_ID_LENGTH && id.bytes().all(|b| b.is_ascii_hexdigit());
    is_id.then(|| id[..SHORT_ID_LENGTH].into())
}

/// `podUID`, or `kubepods-burstable-podUID.slice` with `_` for each `-`.
fn pod(component: &str) -> Option<String> {
    let name = component.trim_end_matches(".slice");
    let uid = name.strip_prefix("pod").or_else(|| Some(name.rsplit_once("-pod")?.1))?;
    let uid = uid.replace('_', "-");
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
        let Membership { job, sluid, container, pod } = Membership::parse(text);
        [job.or(sluid), container, pod]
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
            format!("1:name=systemd:/system.slice/containerd.service/{slice}:cri-containerd:{id}"),
            format!("0::/system.slice/crio.service/{slice}:crio:{id}"),
            format!("0::/kubepods.slice/{slice}/crio-{id}.scope/container"),
            format!("0::/kubelet.slice/kubelet-{slice}/docker-{id}.scope (deleted)"),
            format!("0::/../../pod{POD}/crio-{id}"),
        ] {
            assert_eq!(found(&kubernetes), [None, short.clone(), some(POD)]);
        }
        for scope in ["system.slice/slurmstepd.scope", "system.slice/n7_slurmstepd.scope", ".."] {
            let path = format!("0::/{scope}/s8FXJ2R0M3QT00/step_batch/user/task_0");
            assert_eq!(found(&path), [some("s8FXJ2R0M3QT00"), None, None]);
        }
        assert_eq!(found("0::/system.slice/slurmstepd.scope/system"), [None, None, None]);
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
