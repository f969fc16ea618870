//! Accel-Sim against warpsim.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use crate::{Result, timing};

/// Accel-Sim 1.x knows no Hopper binaries, so it gets the nearest that Ampere has.
const SUBSTITUTES: [(&str, &str); 6] = [
    ("-binary version = 90", "-binary version = 86"),
    (" VIADDMNMX", " IMNMX"),
    (" VIMNMX", " IMNMX"),
    (" VIADD", " IADD3"),
    (" REDG", " RED"),
    (" CGAERRBAR", " ERRBAR"),
];
/// warpsim runs this often before Accel-Sim, and as often after.
const RUNS: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Peer {
    /// The accel-sim.out binary
    #[arg(long)]
    accel_sim: PathBuf,
    /// Its gpgpusim.config, and again its trace.config
    #[arg(long, required = true)]
    config: Vec<PathBuf>,
    /// Files of one kernel each, .traceg or .traceg.xz
    #[arg(required = true)]
    traces: Vec<PathBuf>,
}

impl Peer {
    pub(crate) fn run(&self) -> Result {
        println!("| Trace | Warp instructions | Accel-Sim, s | warpsim, ms | Ratio |\n|---|--:|--:|--:|--:|");
        let mut ratios = Vec::new();
        for trace in &self.traces {
            let folder = tempfile::tempdir()?;
            let converted = folder.path().join("kernel.wtrace");
            let instructions = warpsim::convert(trace, &converted)?.kernel(0)?.warp_instructions();
            let own_times =
                || (0..RUNS).map(|_| timing::time(&mut timing::run_command(&converted, 1))).collect::<Result<Vec<_>>>();
            let (before, theirs, after) = (own_times()?, self.time_accel_sim(trace, folder.path())?, own_times()?);
            let ours = timing::median([before, after].concat());
            println!(
                "| `{}` | {instructions} | {theirs:.1} | {:.1} | {:.0} |",
                timing::case(trace),
                ours * 1e3,
                theirs / ours
            );
            ratios.push(theirs / ours);
        }
        let least = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!("\nGeometric mean {:.0}, least {least:.0}", timing::geometric_mean(&ratios));
        Ok(())
    }

    fn time_accel_sim(&self, trace: &Path, folder: &Path) -> Result<f64> {
        let file = BufReader::new(File::open(trace)?);
        let is_xz = trace.extension().is_some_and(|extension| extension == "xz");
        let text: Box<dyn BufRead> = if is_xz {
            Box::new(BufReader::new(liblzma::read::XzDecoder::new_multi_decoder(file)))
        } else {
            Box::new(file)
        };
        let mut copy = BufWriter::new(File::create(folder.join("kernel-1.traceg"))?);
        for line in text.lines() {
            writeln!(copy, "{}", SUBSTITUTES.iter().fold(line?, |line, (new, old)| line.replace(new, old)))?;
        }
        copy.flush()?;
        fs::write(folder.join("kernelslist.g"), "kernel-1.traceg\n")?;

        let mut command = Command::new(self.accel_sim.canonicalize()?);
        command.current_dir(folder).args(["-trace", "./kernelslist.g"]);
        for config in &self.config {
            command.arg("-config").arg(config.canonicalize()?);
        }
        let start = Instant::now();
        let log = String::from_utf8_lossy(&command.output()?.stdout).into_owned();
        if !log.contains("exit detected") {
            return Err(
                format!("Accel-Sim did not finish {}: {}", trace.display(), log.lines().last().unwrap_or("")).into()
            );
        }
        Ok(start.elapsed().as_secs_f64())
    }
}
