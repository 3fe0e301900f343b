//! Tells a server that waits for requests from a job that has stopped. Both leave the GPU idle.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::iter;

use super::family::Family;
use crate::devices::processes::Procfs;
use crate::os::shortage::optional;
use crate::os::sysfs::text;

const LISTEN_STATE: &str = "0A";
/// A server's front end may be the parent or the grandparent of the process on the GPU.
const GENERATIONS: usize = 3;
/// Launchers set one of these. The ranks of a distributed job listen for each other.
const RANK_VARIABLES: [&str; 3] = ["WORLD_SIZE=", "OMPI_COMM_WORLD_SIZE=", "PMI_SIZE="];
/// The kernel's functions in which a thread waits for a connection or a message.
const WAITS: [&str; 4] = ["accept", "ep_poll", "do_poll", "poll_schedule"];
/// A notebook's kernel listens too, and holds its memory for nobody.
const NOTEBOOK: &str = "ipykernel";

/// Whether the process, or a parent that runs the same program, listens on a TCP port for clients.
pub fn is_server(procfs: &Procfs, family: &Family, pid: u32) -> bool {
    let program = |pid| procfs.directory(pid).join("exe").read_link().ok();
    let own_program = program(pid);
    let parents = iter::successors(family.parent(pid), |&pid| family.parent(pid));
    let parents =
        parents.take_while(|&parent| own_program.is_some() && program(parent) == own_program);
    let mut lineage = iter::once(pid).chain(parents).take(GENERATIONS);

    let read = |pid, name| text(procfs.directory(pid).join(name)).unwrap_or_default();
    let waits_for_clients = |pid| {
        let function = read(pid, "wchan");
        WAITS.iter().any(|wait| function.contains(wait))
    };
    let is_rank = || {
        let environment = read(pid, "environ");
        environment.split('\0').any(|it| RANK_VARIABLES.iter().any(|name| it.starts_with(name)))
    };
    let serves =
        |one| listens(procfs, one) && (waits_for_clients(one) || (one == pid && !is_rank()));
    lineage.any(serves)
}

pub fn is_notebook(procfs: &Procfs, pid: u32) -> bool {
    text(procfs.directory(pid).join("cmdline")).is_some_and(|words| words.contains(NOTEBOOK))
}

fn listens(procfs: &Procfs, pid: u32) -> bool {
    let mut sockets = HashSet::new();
    let _ = procfs.visit_descriptors(pid, |_, target| {
        let inode = target.strip_prefix(b"socket:[").and_then(|rest| rest.strip_suffix(b"]"));
        sockets.extend(inode.map(Vec::from));
    });
    let is_in_table = |table| {
        let Some(file) = optional(File::open(procfs.directory(pid).join(table))) else {
            return false;
        };
        // Listening sockets come first, and the rest of the table can be huge.
        let rows = BufReader::new(file).lines().map_while(Result::ok).skip(1);
        let mut inodes = rows.map_while(|row| {
            let cells: Vec<_> = row.split_whitespace().collect();
            (*cells.get(3)? == LISTEN_STATE).then_some(Vec::from(*cells.get(9)?))
        });
        inodes.any(|inode| sockets.contains(&inode))
    };
    !sockets.is_empty() && ["net/tcp", "net/tcp6"].into_iter().any(is_in_table)
}
