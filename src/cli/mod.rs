//! The `warpsim` command, for a program that adds a [`policy`](crate::policy) to it.

mod compare;
mod convert;
mod dump;
mod exec;
mod explain;
mod gpus;
mod info;
mod occupancy;
mod options;
mod output;
mod pattern;
mod progress;
mod reporting;
mod run;
mod sweep;
mod validate;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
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
    Exec(exec::Exec),
    Explain(explain::Explain),
    Compare(compare::Compare),
    Sweep(sweep::Sweep),
    Occupancy(occupancy::Occupancy),
    Validate(validate::Validate),
    Convert(convert::Convert),
    Info(info::Info),
    Dump(dump::Dump),
    Gpus(gpus::Gpus),
}

/// Runs the command on the process's arguments.
pub fn main() -> ExitCode {
    let (matches, mut out) = (Arguments::command().get_matches(), Output::new());
    let command = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    let done = match command {
        Command::Run(run) => run.execute(&mut out),
        Command::Pattern(pattern) => pattern.execute(&mut out),
        Command::Exec(exec) => exec.execute(&mut out),
        Command::Explain(explain) => explain.execute(&mut out),
        Command::Compare(compare) => compare.execute(&mut out, matches.subcommand().map_or(&matches, |(_, own)| own)),
        Command::Sweep(sweep) => sweep.execute(&mut out),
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
