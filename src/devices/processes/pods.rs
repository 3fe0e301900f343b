//! Names pods without the API server: the kubelet gives each a folder `NAMESPACE_NAME_UID` for its logs.

use std::collections::HashMap;
use std::path::Path;

use crate::model::PodName;
use crate::model::display::printable;
use crate::os::sysfs::names;

const LOG_DIRECTORY: &str = "var/log/pods";

/// By uid.
#[derive(Default)]
pub struct PodNames(HashMap<String, PodName>);

impl PodNames {
    pub fn find(&mut self, root: &Path, uid: &str) -> Option<PodName> {
        if !self.0.contains_key(uid) {
            self.0 = names(&root.join(LOG_DIRECTORY)).iter().filter_map(|it| parse(it)).collect();
        }
        self.0.get(uid).cloned()
    }
}

/// Kubernetes allows no `_` in any of the three.
fn parse(folder: &str) -> Option<(String, PodName)> {
    let [namespace, name, uid] = Vec::from_iter(folder.split('_')).try_into().ok()?;
    let pod = PodName { namespace: printable(namespace).into(), name: printable(name).into() };
    Some((uid.into(), pod))
}
