//! What saying why adds to a run.

use crate::{Result, timing};

pub(crate) fn run() -> Result {
    println!("| Trace | Plain, ms | `--why` | `--misses` |\n|---|--:|--:|--:|");
    let mut ratios = [Vec::new(), Vec::new()];
    for name in timing::TEN_TRACES {
        let command = || timing::run_command(&timing::bundled(name), 1);
        let [plain, why, misses] =
            timing::race([&mut command(), command().arg("--why"), command().arg("--misses")], 21)?;
        println!("| `{name}` | {:.0} | {:.2} | {:.2} |", plain * 1e3, why / plain, misses / plain);
        ratios.iter_mut().zip([why, misses]).for_each(|(ratios, time)| ratios.push(time / plain));
    }
    let [why, misses] = ratios.map(|ratios| timing::geometric_mean(&ratios));
    println!("| Geometric mean | | {why:.2} | {misses:.2} |");
    Ok(())
}
