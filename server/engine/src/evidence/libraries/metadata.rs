//! An installed package's version and requirements, from its `dist-info` folder.

use std::path::PathBuf;

use pep440_rs::{Version, VersionSpecifiers};

use super::files::Files;

#[derive(Clone, Debug)]
pub struct Distribution {
    pub version: String,
    folder: PathBuf,
}

/// What one package asks of another's version.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    /// Such as `>=4.56,<5`.
    pub range: String,
    pub is_met: bool,
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

impl Distribution {
    /// `None` too when an interrupted upgrade left the folders of two versions.
    pub(super) fn of(files: &Files<'_>, package: &str) -> Option<Self> {
        let parse = |folder: PathBuf| {
            let (name, version) = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?.split_once('-')?;
            (normalised(name) == normalised(package))
                .then(|| version.to_owned())
                .map(|version| Self { version, folder })
        };
        let mut found = files.storage.list(files.store_of(package)?).ok()?.into_iter().filter_map(parse);
        let only = found.next()?;
        found.next().is_none().then_some(only)
    }

    /// Requirements that hold only for an extra or a platform are passed over.
    pub(super) fn requirement_on(&self, files: &Files<'_>, package: &str, version: &str) -> Option<Requirement> {
        let metadata = files.text(&self.folder.join("METADATA"))?;
        let headers = metadata.lines().take_while(|line| !line.is_empty());
        let required = headers.filter_map(|line| line.strip_prefix("Requires-Dist:")).filter(|it| !it.contains(';'));
        let range = required.map(str::trim).find_map(|requirement| {
            let end = requirement.find(|it: char| !it.is_alphanumeric() && !"-_.".contains(it))?;
            let (name, rest) = requirement.split_at(end);
            (normalised(name) == normalised(package)).then(|| rest.rsplit(']').next().unwrap_or(rest))
        })?;
        let range = range.replace([' ', '(', ')'], "");
        let is_met = admits(&range.parse().ok()?, &version.parse().ok()?);
        (!range.is_empty()).then_some(Requirement { range, is_met })
    }
}

/// Whether a list of requirements, in any of the usual formats, asks for another version of a package.
pub(super) fn rules_out(list: &str, package: &str, version: &str) -> bool {
    let Ok(version) = version.parse::<Version>() else { return false };
    let range_in = |item: &str| {
        let rest = item.trim_start_matches([' ', '-']).strip_prefix(package)?;
        rest.rsplit(']').next()?.split([';', '#']).next()?.trim().parse::<VersionSpecifiers>().ok()
    };
    list.split(['\n', '"', '\'']).filter_map(range_in).any(|range| !admits(&range, &version))
}

/// NVIDIA's `2.5.0a0` has the API of 2.5, and would not count as `>=2.5`.
fn admits(range: &VersionSpecifiers, version: &Version) -> bool {
    range.contains(version) || range.contains(&version.only_release())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_of_a_local_build_is_met_by_that_build() {
        assert!(!rules_out("torch==2.5.1+cu121", "torch", "2.5.1+cu121"));
        assert!(!rules_out("torch>=2.5", "torch", "2.5.0a0"));
        assert!(rules_out("torch==2.5.1+cu121", "torch", "2.4.1+cu121"));
    }
}
