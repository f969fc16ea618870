//! Prints the table of `docs/accuracy.md` and the worst cases. Given a path, it also writes the plot there.

mod corpus;
mod plot;

use std::io::{self, Write};

use corpus::{MEASURES, SETS};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sets = SETS.iter().map(|(_, folder, gpu)| corpus::simulate(folder, gpu)).collect::<Result<Vec<_>, _>>()?;
    let mut text = format!("{}\nWorst cases, in the order of the columns\n", corpus::table(&sets));
    for measure in &MEASURES {
        let names: Vec<_> = sets.iter().map(|cases| measure.errors(cases).map_or("none", |(.., name)| name)).collect();
        text += &format!("  {:12} {}\n", measure.label, names.join(", "));
    }
    if let Some(path) = std::env::args_os().nth(1) {
        let on_h100 = SETS.iter().zip(&sets).filter(|((.., gpu), _)| *gpu == "h100");
        std::fs::write(
            path,
            plot::svg(&on_h100.map(|((heading, ..), cases)| (*heading, &cases[..])).collect::<Vec<_>>()),
        )?;
    }
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
