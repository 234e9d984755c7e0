//! A test for a dimension of a device mesh by a name that the project never gives to one, so that it always fails.

use firstfault_python::{Expression, Site, StatementKind};

use super::Check;
use crate::catalogue::RuleId;
use crate::investigation::{Diagnosis, Investigation};

pub const CHECK: Check = Check { detect, ..Check::NOTHING };

fn detect(investigation: &Investigation<'_>) -> Vec<Diagnosis> {
    let files: Vec<Site> = investigation.files_with(&["mesh_dim_names"]).collect();
    let meshes: Vec<_> =
        files.iter().flat_map(Site::calls_within).filter_map(|it| it.keyword("mesh_dim_names").cloned()).collect();
    // Each mesh must be named by literals of the function that makes it, or the names may come from anywhere.
    let is_spelled = |names: &Site| {
        let scope = names.scope();
        let is_given = |(name, _): &(Site, bool)| {
            scope.functions().iter().flat_map(|it| &it.parameters).any(|it| it.name.text() == name.text())
        };
        !names.names().iter().any(is_given) && !names.text().contains('.')
    };
    let Some(mesh) = meshes.first().filter(|_| meshes.iter().all(is_spelled)) else { return Vec::new() };
    let tests = files.iter().flat_map(Site::expressions).filter_map(|(test, kind)| {
        let Expression::Compare { operator: "in", left, right } = kind else { return None };
        right.owner_of("mesh_dim_names")?;
        let name = left.string()?;
        let block = test
            .statement()
            .filter(|it| matches!(&it.kind, StatementKind::If { test: own, has_else: false } if *own == test))?;
        let quoted = [format!("\"{name}\""), format!("'{name}'")];
        let count = |text: &str| quoted.iter().map(|it| text.matches(it).count()).sum::<usize>();
        let everywhere: usize = investigation.inputs.sources.project.modules().map(|module| count(module.text())).sum();
        let diagnosis =
            (everywhere == count(block.site.text())).then(|| Diagnosis::new(RuleId::MeshDimensionUnknown, &test))?;
        Some(
            diagnosis
                .with_value("name", name)
                .related(Some(&test), "never true")
                .related(Some(mesh), "the dimensions are named here"),
        )
    });
    tests.collect()
}
