//! What makes a sweep a search for a kernel's fastest variant: constraints, and a launch that follows from the constants.

use serde::Deserialize;

use super::Plan;
use crate::{
    Error, Result,
    base::{launch_sizes::dimensions, text::excerpt},
    source::{
        pattern::{Text, evaluate},
        ptx::is_kernel_file,
    },
    study::workload::{LaunchOptions, is_named_in},
};

/// Its formulas are C expressions of the constants, and of `blockDim.x` and the like.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "only the hidden `jobs` exports it")]
pub struct Tuning {
    pub constraints: Vec<String>,
    pub block: Option<String>,
    pub grid: Option<String>,
    pub shared_bytes: Option<String>,
    /// If the sweep's files are variants that were compiled elsewhere, how each is launched.
    pub compiled: Vec<CompiledVariant>,
    /// How many of the fastest are shown, and checked whatever their size.
    pub best: usize,
    pub checks_values: bool,
}

/// A Triton config.
#[derive(Clone, Deserialize)]
pub struct CompiledVariant {
    pub(crate) file: std::path::PathBuf,
    pub(crate) settings: serde_json::Map<String, serde_json::Value>,
    grid: [u32; 3],
    threads: u32,
    shared_bytes: u32,
    arguments: Vec<String>,
}

impl CompiledVariant {
    pub(super) fn launch(&self) -> LaunchOptions {
        LaunchOptions {
            grid: Some(self.grid),
            block: Some([self.threads, 1, 1]),
            shared_bytes: Some(self.shared_bytes),
            arguments: self.arguments.clone(),
            ..LaunchOptions::default()
        }
    }
}

fn values(option: &str, formula: &str, launch: &LaunchOptions) -> Result<Vec<i64>> {
    let sides = ["x", "y", "z"].into_iter().zip(launch.block.into_iter().flatten());
    let sides = sides.map(|(axis, side)| (format!("blockDim.{axis}"), side.into()));
    let constants = Vec::from_iter(sides.chain(launch.defines.iter().cloned()));
    evaluate(&Text { file: Some(option.into()), content: formula.into() }, &constants)
}

fn sides(option: &str, formula: &str, launch: &LaunchOptions) -> Result<[u32; 3]> {
    if let Ok(plain) = dimensions(formula) {
        return Ok(plain);
    }
    let (values, mut sides) = (values(option, formula, launch)?, [1; 3]);
    let refusal = || Error::input(format!("{option} comes to {values:?}; it needs one to three positive numbers"));
    for (axis, &value) in values.iter().enumerate() {
        *sides.get_mut(axis).ok_or_else(refusal)? =
            value.try_into().ok().filter(|&side| side > 0).ok_or_else(refusal)?;
    }
    Ok(sides)
}

impl Tuning {
    pub(super) fn formulas(&self) -> impl Iterator<Item = Text> {
        let launch = [&self.block, &self.grid, &self.shared_bytes].into_iter().flatten();
        launch.chain(&self.constraints).map(|own| Text { file: None, content: own.clone() })
    }

    /// Refuses keys whose values would not be the ones that run.
    pub(super) fn check(&self, plan: &Plan) -> Result<()> {
        let varies = |wanted: &str| plan.varied.iter().any(|(key, _)| key == wanted);
        let formulas = [("block", &self.block), ("grid", &self.grid), ("shared_bytes", &self.shared_bytes)];
        if let Some((key, _)) = formulas.iter().find(|(key, formula)| formula.is_some() && varies(key)) {
            let option = key.replace('_', "-");
            Err(Error::input(format!("--{option} and --vary {key} both set it; give only one")))
        } else if varies("registers") && plan.traces.iter().any(|path| is_kernel_file(path)) {
            Err(Error::input("--vary registers would hide the spills; vary a constant in `__launch_bounds__` instead"))
        } else {
            Ok(())
        }
    }

    /// Only a note is due, because a header may use the constant.
    pub(super) fn unused_constants(&self, plan: &Plan) -> Vec<String> {
        let names = Vec::from_iter(plan.varied.iter().filter_map(|(key, _)| key.strip_prefix("define.")));
        let files = plan.traces.iter().filter(|_| !names.is_empty()).filter_map(|path| std::fs::read(path).ok());
        let files = files.map(|bytes| Text { file: None, content: String::from_utf8_lossy(&bytes).into_owned() });
        let texts = Vec::from_iter(files.chain(self.formulas()));
        let note =
            |name| format!("Neither the file nor a formula names `{}`, so check its spelling.", excerpt(name, 40));
        names.into_iter().filter(|name| !is_named_in(&texts, name)).map(note).collect()
    }

    fn set_block(&self, launch: &mut LaunchOptions) -> Result<()> {
        launch.block = self.block.as_ref().map(|own| sides("--block", own, launch)).transpose()?.or(launch.block);
        Ok(())
    }

    /// Constraints are tested in order, so that one can keep the next from dividing by zero.
    pub(super) fn allows(&self, mut launch: LaunchOptions) -> Result<bool> {
        // A block that makes no sense is for a constraint to rule out, or else for its point to report.
        _ = self.set_block(&mut launch);
        for constraint in &self.constraints {
            if values("--where", constraint, &launch)?.contains(&0) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn complete(&self, launch: &mut LaunchOptions) -> Result<()> {
        self.set_block(launch)?;
        launch.grid = self.grid.as_ref().map(|own| sides("--grid", own, launch)).transpose()?.or(launch.grid);
        if let Some(formula) = &self.shared_bytes {
            let [bytes] = values("--shared-bytes", formula, launch)?[..] else {
                return Err(Error::input("--shared-bytes needs one number"));
            };
            let refusal = |_| Error::input(format!("--shared-bytes comes to {bytes}, which no block can have"));
            launch.shared_bytes = Some(bytes.try_into().map_err(refusal)?);
        }
        Ok(())
    }
}
