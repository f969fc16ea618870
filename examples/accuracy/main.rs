//! Prints the table of `docs/accuracy.md` and the worst cases. Given a path, it also writes the plot there.

mod corpus;
mod plot;

use corpus::{MEASURES, SETS};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sets = SETS.iter().map(|(_, folder, gpu)| corpus::simulate(folder, gpu)).collect::<Result<Vec<_>, _>>()?;
    println!("{}\nWorst cases, in the order of the columns", corpus::table(&sets));
    for measure in &MEASURES {
        let names: Vec<_> = sets.iter().map(|cases| measure.errors(cases).map_or("none", |(.., name)| name)).collect();
        println!("  {:12} {}", measure.label, names.join(", "));
    }
    if let Some(path) = std::env::args_os().nth(1) {
        let on_h100 = SETS.iter().zip(&sets).filter(|((.., gpu), _)| *gpu == "h100");
        std::fs::write(
            path,
            plot::svg(&on_h100.map(|((heading, ..), cases)| (*heading, &cases[..])).collect::<Vec<_>>()),
        )?;
    }
    Ok(())
}
