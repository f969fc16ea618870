//! The `warpsim` command.

/// It takes memory in huge pages, which halves the time of a short simulation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpsim::cli::main()
}
