//! The `warpsim` command, with a file for each subcommand. It is no part of the library's API.

mod convert;
mod dump;
mod gpus;
mod info;
mod occupancy;
mod options;
mod output;
mod pattern;
mod progress;
mod run;
mod validate;

use std::{io::Write, process::ExitCode};

use clap::{Parser, Subcommand};
use output::Output;

/// Replays GPU traces through a model of the coalescer, L1, L2 and DRAM.
#[derive(Parser)]
#[command(version, after_help = "Try:  warpsim run traces/h100/overlap_global.wtrace")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Pattern(pattern::Pattern),
    Occupancy(occupancy::Occupancy),
    Validate(validate::Validate),
    Convert(convert::Convert),
    Info(info::Info),
    Dump(dump::Dump),
    Gpus(gpus::Gpus),
}

pub fn main() -> ExitCode {
    let (command, mut out) = (Arguments::parse().command, Output::new());
    let done = match command {
        Command::Run(run) => run.execute(&mut out),
        Command::Pattern(pattern) => pattern.execute(&mut out),
        Command::Occupancy(occupancy) => occupancy.execute(&mut out),
        Command::Validate(validate) => validate.execute(&mut out),
        Command::Convert(convert) => convert.execute(&mut out),
        Command::Info(info) => info.execute(&mut out),
        Command::Dump(dump) => dump.execute(&mut out),
        Command::Gpus(gpus) => gpus.execute(&mut out),
    };
    match done.and(out.flush()) {
        Err(error) if !out.reader_left() => {
            _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::from(if error.is_bad_input() { 2 } else { 1 })
        }
        _ => ExitCode::SUCCESS,
    }
}
