//! The features of PTX that cannot run, by name.

use super::unsupported;
use crate::Result;

fn feature(name: &str, modifiers: &[&str]) -> Option<&'static str> {
    let has = |word: &str| modifiers.contains(&word);
    let has_any = |starts: &[&str]| modifiers.iter().any(|word| starts.iter().any(|start| word.starts_with(start)));
    Some(match name {
        "istypep" => "asking what kind of texture an operand is",
        "sured" => "a reduction on a surface",
        "cp" if has_any(&["im2col", "tile::"]) => "a tensor map's im2col, gather or scatter mode",
        "clusterlaunchcontrol" => "cluster launch control",
        "multimem" => "the memory of several GPUs (multimem)",
        "tcgen05" => "Blackwell's tensor memory and its products (tcgen05)",
        "alloca" | "stacksave" | "stackrestore" => "allocation on the stack (alloca)",
        "st" if has("bulk") => "zeroing shared memory in bulk",
        "mma" | "wgmma" if has_any(&["sp"]) => "a sparse matrix",
        "mma" | "wmma" | "wgmma" if has("b1") => "a matrix of single bits",
        "mma" if has_any(&["block_scale", "kind::"]) => "a block-scaled or mixed-width matrix",
        "mma" if has("m8n8k4") && has("f16") => "Volta's m8n8k4 matrix",
        "ldmatrix" | "stmatrix" if !has("m8n8") => "moving a matrix of 8-bit or narrower elements",
        "cvt" if has("rs") => "stochastic rounding",
        _ if has_any(&["e2m1", "e2m3", "e3m2", "ue8m0", "s2f6"]) => "a microscaling float format",
        "fma" if has("oob") => "the out-of-bounds NaN of a tensor map",
        "add" | "sub" | "fma" if has("f32") && (has("f16") || has("bf16")) => "mixed-precision arithmetic",
        "redux" if has("f32") => "a warp's reduction of floats",
        _ if ["vadd", "vsub", "vavrg", "vmin", "vmax", "vshl", "vshr", "vmad", "vset"]
            .contains(&name.trim_end_matches(['2', '4'])) =>
        {
            "a video instruction other than vabsdiff"
        }
        _ => return None,
    })
}

pub(super) fn check(name: &str, modifiers: &[&str]) -> Result<()> {
    feature(name, modifiers).map_or(Ok(()), |feature| Err(unsupported(feature)))
}
