//! Whether time and memory grow no faster than the number of launches.

use std::{fs, path::Path};

use warpsim::trace::TraceWriter;

use crate::{
    Result,
    common::{add_kernel, launch},
    scale::watch,
    timing::{median, warpsim},
};

const COUNTS: [u64; 2] = [1_000, 10_000];
const ROUNDS: usize = 3;
const COMMANDS: [&str; 8] = [
    "run --threads 1",
    "run --threads 1 --why",
    "run --threads 1 --misses",
    "run --threads 1 --format json",
    "run --threads 1 --format csv",
    "run --threads 1 --html page.html",
    "validate --threads 1 --ncu profile.csv",
    "info",
];

/// The launches are tiny, so that what each costs beside its simulation shows. Each copies within an array of its own.
fn generate(folder: &Path, count: u64) -> Result {
    let (mut writer, mut profile) =
        (TraceWriter::create(folder.join("trace"))?, "ID,Kernel Name,Executed Instructions\n".to_owned());
    for index in 0..count {
        let start = index << 13;
        writer.allocation(format!("array {index}"), start, 1 << 13);
        add_kernel(&mut writer, launch("_Z4copyILj4EEvPf", 4, 256), |warp, id| {
            warp.load(start + id * 128, 4).await_loads().store(start + 4096 + id * 128, 4).done();
        });
        profile += &format!("{index},void copy<4>(float *),96\n");
    }
    writer.finish()?;
    Ok(fs::write(folder.join("profile.csv"), profile)?)
}

pub(crate) fn run() -> Result {
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    folders.iter().zip(COUNTS).try_for_each(|(folder, count)| generate(folder.path(), count))?;
    println!("| Command | Seconds | Times the shorter | Peak MiB | Times the shorter |\n|---|--:|--:|--:|--:|");
    for words in COMMANDS {
        let mut rounds = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            for (folder, results) in folders.iter().zip(&mut rounds) {
                results.push(watch(warpsim().args(words.split(' ')).arg("trace").current_dir(folder))?);
            }
        }
        let [short, (seconds, mib)] = rounds.map(|results| {
            let (seconds, mib) = results.into_iter().unzip();
            (median(seconds), median(mib))
        });
        let name = words.replace(" --threads 1", "");
        println!("| `{name}` | {seconds:.2} | {:.1} | {mib:.0} | {:.1} |", seconds / short.0, mib / short.1);
    }
    Ok(())
}
