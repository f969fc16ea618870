//! Simulated against measured, as SVG: a panel for each measure.

use crate::corpus::{Case, MEASURES, Measure};

const SIDE: f64 = 170.0;
const LEFT: f64 = 62.0;
const TOP: f64 = 34.0;
const COLUMNS: usize = 4;
const COLOURS: [&str; 3] = ["#4477aa", "#228833", "#ee6677"];

fn place(panel: usize) -> String {
    let (x, y) =
        ((panel % COLUMNS) as f64 * (SIDE + LEFT) + LEFT, (panel / COLUMNS) as f64 * (SIDE + TOP + 40.0) + TOP);
    format!("<g transform='translate({x},{y})'>\n")
}

fn panel(measure: &Measure, sets: &[(&str, &[Case])]) -> String {
    let share = |value: f64| if measure.is_rate { value / 100.0 } else { (value.max(1e3).log10() - 3.0) / 4.0 };
    let ticks: &[(f64, &str)] = if measure.is_rate {
        &[(0.0, "0"), (50.0, "50"), (100.0, "100%")]
    } else {
        &[(1e3, "1k"), (1e5, "100k"), (1e7, "10M")]
    };
    let mut svg = format!("<text y='-10' font-weight='bold'>{}</text>\n", measure.label);
    svg += &format!("<path d='M0 0V{SIDE}H{SIDE}M0 {SIDE}L{SIDE} 0' fill='none' stroke='#bbb'/>\n");
    svg += &format!("<text x='{}' y='{}' text-anchor='middle' fill='#666'>measured</text>\n", SIDE / 2.0, SIDE + 32.0);
    svg += &format!(
        "<text transform='translate(-40,{}) rotate(-90)' text-anchor='middle' fill='#666'>simulated</text>\n",
        SIDE / 2.0
    );
    for &(value, label) in ticks {
        let at = share(value) * SIDE;
        svg += &format!("<text x='{at}' y='{}' text-anchor='middle'>{label}</text>", SIDE + 16.0);
        svg += &format!("<text x='-6' y='{}' text-anchor='end'>{label}</text>\n", SIDE - at + 4.0);
    }
    for ((_, cases), colour) in sets.iter().zip(COLOURS) {
        for [simulated, measured] in cases.iter().filter_map(|case| measure.values(case)) {
            let (x, y) = (share(measured) * SIDE, (1.0 - share(simulated)) * SIDE);
            svg += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='2.5' fill='{colour}' opacity='.75'/>\n");
        }
    }
    svg
}

pub(crate) fn svg(sets: &[(&str, &[Case])]) -> String {
    let (width, height) = (COLUMNS as f64 * (SIDE + LEFT) + 24.0, 2.0 * (SIDE + TOP + 40.0));
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='11'>\n"
    );
    svg += "<rect width='100%' height='100%' fill='white'/>\n";
    for (index, measure) in MEASURES.iter().enumerate() {
        svg += &(place(index) + &panel(measure, sets) + "</g>\n");
    }
    svg += &place(MEASURES.len());
    for (((heading, _), colour), y) in sets.iter().zip(COLOURS).zip((60..).step_by(20)) {
        svg += &format!("<circle cy='{}' r='4' fill='{colour}'/><text x='12' y='{y}'>{heading}</text>\n", y - 4);
    }
    svg + "</g></svg>\n"
}
