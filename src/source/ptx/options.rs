//! The options among nvcc's that are for ptxas.

use crate::{Error, Result, base::text::excerpt};

/// Tells ptxas that other files define some of the functions.
pub(crate) const RELOCATABLE: &str = "--compile-only";

/// A cache operator for the accesses that have none or, if it `is_forced`, for all.
#[derive(Clone, Copy)]
pub(crate) struct CacheOption {
    pub operator: &'static str,
    pub is_forced: bool,
}

#[derive(Default)]
pub(crate) struct Options {
    /// As ptxas takes them.
    pub words: Vec<String>,
    pub loads: Option<CacheOption>,
    pub stores: Option<CacheOption>,
    /// No `mul` is fused with an `add`.
    pub keeps_products: bool,
    /// A build for debugging.
    pub is_unoptimised: bool,
    /// Whether any of the flags is for another part of the compiler.
    pub has_others: bool,
}

/// Each option with its value, which may follow a `=` or be the next word.
fn pairs(words: &[String]) -> Vec<(&str, &str)> {
    let (mut words, mut pairs) = (words.iter().peekable(), Vec::new());
    while let Some(word) = words.next() {
        let takes_any = ["-Xptxas", "--ptxas-options"].contains(&&**word);
        let mut next = || words.next_if(|next| takes_any || !next.starts_with('-')).map_or("", String::as_str);
        pairs.push(word.split_once(['=', ' ']).unwrap_or_else(|| (word, next())));
    }
    pairs
}

impl Options {
    pub(crate) fn among(flags: &[String]) -> Result<Self> {
        let (mut words, mut options) = (Vec::new(), Self::default());
        for (name, value) in pairs(flags) {
            match name.trim_start_matches('-') {
                "Xptxas" | "ptxas-options" => {
                    words.extend(value.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned));
                }
                "maxrregcount" => words.push(format!("-maxrregcount={value}")),
                // The functions of other files are not there to link.
                "rdc" | "relocatable-device-code" if value == "true" => {
                    words.push(RELOCATABLE.into());
                    options.has_others = true;
                }
                other => {
                    (options.has_others, options.is_unoptimised) =
                        (true, options.is_unoptimised || matches!(other, "G" | "device-debug"))
                }
            }
        }
        for (name, value) in pairs(&words) {
            let (option, operators, is_forced): (_, &[_], _) = match name.trim_start_matches('-') {
                "dlcm" | "def-load-cache" => (&mut options.loads, &["ca", "cg", "cs", "lu", "cv"], false),
                "flcm" | "force-load-cache" => (&mut options.loads, &["ca", "cg", "cs", "lu", "cv"], true),
                "dscm" | "def-store-cache" => (&mut options.stores, &["wb", "cg", "cs", "wt"], false),
                "fscm" | "force-store-cache" => (&mut options.stores, &["wb", "cg", "cs", "wt"], true),
                other => {
                    options.keeps_products |= other == "fmad" && value == "false";
                    options.is_unoptimised |= matches!((other, value), ("O0", _) | ("O" | "opt-level", "0"));
                    continue;
                }
            };
            let operator = operators.iter().find(|own| **own == value).ok_or_else(|| {
                Error::input(format!(
                    "--nvcc-flag: ptxas's {name} is `{}`; give one of {}",
                    excerpt(value, 20),
                    operators.join(", ")
                ))
            })?;
            *option = Some(CacheOption { operator, is_forced });
        }
        Ok(Self { words, keeps_products: options.keeps_products || options.is_unoptimised, ..options })
    }
}
