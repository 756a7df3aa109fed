//! How many of each license the cluster has, and how many running jobs hold.

use slalom_model::{License, LicenseCount};

use super::Snapshot;

/// How many of one license a request wants. It may name the license more than once.
pub(crate) fn license_count(wanted: &[LicenseCount], name: &str) -> u64 {
    let mentions = wanted.iter().filter(|license| license.name == name);
    mentions.map(|license| u64::from(license.count)).sum()
}

impl Snapshot {
    pub fn licenses(&self) -> &[License] {
        &self.licenses
    }

    /// Makes these and sacctmgr's the cluster's licenses, with none in use.
    pub(crate) fn reset_licenses(&mut self, configured: &[LicenseCount]) {
        let unused = |license: &LicenseCount| License {
            name: license.name.clone(),
            total: license.count,
            used: 0,
            remote: None,
        };
        let mut licenses: Vec<License> = configured.iter().map(unused).collect();
        for (name, resource) in &self.directory().resources {
            if !configured.iter().any(|local| local.name == *name) {
                licenses.extend(resource.license());
            }
        }
        self.licenses = licenses;
    }

    /// Takes in what sacctmgr has heard from the licenses' servers.
    pub(crate) fn refresh_remote_licenses(&mut self) {
        let resources = &self.accounting.directory().resources;
        for license in &mut self.licenses {
            if license.remote.is_some()
                && let Some(new) = resources.get(&license.name).and_then(|row| row.license())
            {
                license.remote = new.remote;
            }
        }
    }

    pub(crate) fn license_mut(&mut self, name: &str) -> Option<&mut License> {
        self.licenses
            .iter_mut()
            .find(|license| license.name == name)
    }

    /// The first of these that the cluster has too few of even when none is in use, with how many
    /// it has.
    pub(crate) fn lacking_license<'a>(&self, wanted: &'a [LicenseCount]) -> Option<(&'a str, u32)> {
        for LicenseCount { name, .. } in wanted {
            let known = self.licenses.iter().find(|known| known.name == *name);
            let total = known.map_or(0, |known| known.total);
            if total == 0 || license_count(wanted, name) > total.into() {
                return Some((name, total));
            }
        }
        None
    }

    /// The first of these that there are too few of now.
    pub(crate) fn short_license(&self, wanted: &[LicenseCount]) -> Option<&License> {
        self.licenses.iter().find(|license| {
            let count = license_count(wanted, &license.name);
            count > license.free().into()
        })
    }
}
