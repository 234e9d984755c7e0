//! The packages that have a history, and sets of their minor releases.

use std::fmt;
use std::sync::OnceLock;

use super::table::Table;

macro_rules! packed {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("tables/", $name, ".zst")))),*] };
}

const COUNT: usize = 10;
static PACKED: [(&str, &[u8]); COUNT] = packed![
    "transformers",
    "trl",
    "peft",
    "accelerate",
    "datasets",
    "huggingface_hub",
    "lightning",
    "diffusers",
    "torch",
    "numpy"
];
static UNPACKED: [OnceLock<Table>; COUNT] = [const { OnceLock::new() }; COUNT];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub package: Package,
    index: usize,
}

/// Some releases of each package.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Releases([u128; COUNT]);

/// How the releases that may have run lie to those that have a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// In this release. With `or_too_old`, what ran may instead be older than that first release to have it.
    Removed {
        release: Release,
        or_too_old: Option<Release>,
    },
    Added(Release),
}

impl Package {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..COUNT).map(Self)
    }

    /// The package of a dotted name.
    pub fn of(path: &str) -> Option<Self> {
        let top = path.split('.').next()?;
        Self::all().find(|package| package.name() == if top == "pytorch_lightning" { "lightning" } else { top })
    }

    pub fn name(self) -> &'static str {
        PACKED[self.0].0
    }

    pub(super) fn table(self) -> &'static Table {
        UNPACKED[self.0].get_or_init(|| Table::unpack(PACKED[self.0].1))
    }

    /// The newest release in the table that is not after a version such as `2.5.0a0+872d972`, or else the oldest.
    fn index_of(self, version: &str) -> usize {
        let minor = |text: &str| -> Vec<u32> {
            text.split(|it: char| !it.is_ascii_digit()).take(2).map_while(|part| part.parse().ok()).collect()
        };
        self.table().releases.iter().rposition(|release| minor(release) <= minor(version)).unwrap_or(0)
    }
}

impl Release {
    /// Such as `4.46`.
    pub fn number(self) -> &'static str {
        self.package.table().releases[self.index]
    }
}

impl fmt::Display for Release {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.package.name(), self.number())
    }
}

impl Releases {
    pub const ANY: Self = Self([u128::MAX; COUNT]);

    pub(super) fn only(package: Package, mask: u128) -> Self {
        let mut masks = [0; COUNT];
        masks[package.0] = mask;
        Self(masks)
    }

    pub fn at(package: Package, version: &str) -> Self {
        Self::only(package, 1 << package.index_of(version))
    }

    pub fn since(package: Package, version: &str) -> Self {
        Self::only(package, u128::MAX << package.index_of(version))
    }

    pub(super) fn mask(self, package: Package) -> u128 {
        self.0[package.0] & package.table().all()
    }

    pub fn packages(self) -> impl Iterator<Item = Package> {
        Package::all().filter(move |package| self.0[package.0] != 0)
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn add(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & !other.0[index]))
    }

    /// Keeps only those among `kept`, in the packages that `kept` speaks of. Facts that leave nothing are ignored.
    pub fn narrow_to(&mut self, kept: Self) {
        for package in kept.packages() {
            if self.mask(package) & kept.mask(package) != 0 {
                self.0[package.0] &= kept.0[package.0];
            }
        }
    }

    /// Drops those among `dropped`, unless that would leave a package without a release.
    pub fn rule_out(&mut self, dropped: Self) {
        if !self.are_all_in(dropped) {
            *self = self.without(dropped);
        }
    }

    /// Whether a name that `having` have is there whichever of these ran.
    pub fn are_all_in(self, having: Self) -> bool {
        having.packages().any(|package| self.mask(package) & !having.mask(package) == 0)
    }

    pub fn are_any_in(self, having: Self) -> bool {
        having.packages().any(|package| self.mask(package) & having.mask(package) != 0)
    }

    /// Where those of these releases lie that are not among `having`. Of two packages, the one that had the name longer
    /// decides: a subclass that stops overriding a field has not removed it.
    pub fn gap_to(self, having: Self) -> Option<Gap> {
        let package = having.packages().max_by_key(|package| having.mask(*package).count_ones())?;
        let (has, lacks) = (having.mask(package), self.mask(package) & !having.mask(package));
        let release = |index: u32| Release { package, index: index as usize };
        let (first_lacking, last_lacking, first) =
            (lacks.trailing_zeros(), lacks.checked_ilog2()?, has.trailing_zeros());
        let Some(last_before) = (has & !(u128::MAX << last_lacking)).checked_ilog2() else {
            return Some(Gap::Added(release(first)));
        };
        Some(Gap::Removed {
            release: release(last_before + 1),
            or_too_old: (first_lacking < first).then(|| release(first)),
        })
    }

    /// These, without the releases that are older than the first of `having`.
    pub fn not_before(self, having: Self) -> Self {
        let mut later = self;
        for package in having.packages() {
            later.narrow_to(Self::only(package, u128::MAX << having.0[package.0].trailing_zeros()));
        }
        later
    }
}
