//! `firstfault schema`: the JSON Schema of the report, generated from its types.

use std::process::ExitCode;

use schemars::generate::SchemaSettings;

use crate::render::{self, json};

pub fn run() -> anyhow::Result<ExitCode> {
    let schema = SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<json::Report>();
    render::print_exactly(json::pretty(&schema).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
