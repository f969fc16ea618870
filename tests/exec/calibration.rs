//! Every kernel of `calibration.cu`, executed on the inputs that the H100 had, against that GPU's counters.

use std::collections::HashMap;

use rand_mt::Mt;

use super::Scratch;
use crate::command::json;

const LOADS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld";

/// As `calibration.cu` makes it. Each case starts from seed 1.
fn input(recipe: &str) -> Vec<u32> {
    let (mut random, mut words) = (Mt::new(1), recipe.split(':'));
    let (kind, numbers): (_, Vec<u32>) = (words.next().unwrap(), words.map(|number| number.parse().unwrap()).collect());
    match (kind, &numbers[..]) {
        ("random", &[count, limit]) => (0..count).map(|_| random.next_u32() % limit).collect(),
        ("ring", &[lines]) => {
            (0..32 * lines).map(|at| if at % 32 == 0 { (at + 32) % (32 * lines) } else { 0 }).collect()
        }
        (_, &[rows]) => {
            let (mut starts, mut columns) = (vec![0], Vec::new());
            for row in 0..rows {
                (0..1 + random.next_u32() % 12).for_each(|_| columns.push((row + random.next_u32() % 2048) % rows));
                starts.push(columns.len() as u32);
            }
            if kind == "starts" { starts } else { columns }
        }
        _ => panic!("{recipe}"),
    }
}

/// The metrics that differ from the hardware's, and the errors in L1 hit rate and in cycles where there are enough to judge.
fn judge(launch: &str, measured: &HashMap<String, String>) -> (Vec<String>, [Option<f64>; 2]) {
    let (scratch, words) = (Scratch::new(), launch.split(' ').collect::<Vec<_>>());
    let argument = |(position, typed): (usize, &&str)| match typed.strip_prefix('!') {
        Some(recipe) => scratch.npy(&format!("{position}.npy"), input(recipe)),
        None => typed.to_string(),
    };
    let arguments: Vec<_> = words[4..].iter().enumerate().map(argument).collect();
    let mut command = vec!["exec", "traces/h100/source/calibration.ptx", "--kernel", words[1], "--grid", words[2]];
    command.extend(["--block", words[3], "--threads", "1", "--registers", &measured["launch__registers_per_thread"]]);
    command.extend(arguments.iter().flat_map(|argument| ["--arg", argument]));
    let kernel = &json(&command)["kernels"][0];
    assert_eq!(kernel["notes"], serde_json::json!([]), "{launch}");
    let both = |metric: &str| [kernel["nsight"][metric].as_f64().unwrap(), measured[metric].parse().unwrap()];
    let is_count = |metric: &&String| {
        metric.starts_with("l1tex__t_") && !metric.contains("lookup") || *metric == "memory_l1_wavefronts_shared"
    };
    let metrics = kernel["nsight"].as_object().unwrap().keys().filter(is_count);
    let differing =
        metrics.filter(|metric| both(metric)[0] != both(metric)[1]).map(|metric| format!("{} {metric}", words[0]));
    let (sectors, hits, cycles) =
        (both(&format!("{LOADS}.sum")), both(&format!("{LOADS}_lookup_hit.sum")), both("sm__cycles_active.max"));
    let hit_rate_error = (sectors[1] > 0.0).then(|| 100.0 * (hits[0] / sectors[0] - hits[1] / sectors[1]).abs());
    (differing.collect(), [hit_rate_error, (cycles[1] > 3000.0).then(|| 100.0 * (cycles[0] / cycles[1] - 1.0).abs())])
}

#[test]
fn the_calibration_kernels_make_the_hardwares_traffic() {
    let rows = csv::Reader::from_path("traces/h100/h100.csv").unwrap().into_deserialize::<HashMap<String, String>>();
    let measured: HashMap<_, _> = rows.map(|row| row.unwrap()).map(|row| (row["case"].clone(), row)).collect();
    let launches: Vec<_> = include_str!("calibration.txt").lines().skip(1).collect();
    assert_eq!(launches.len(), include_str!("../../traces/h100/source/calibration.cu").matches("CASE(").count());
    let (differing, errors): (Vec<_>, Vec<_>) =
        launches.iter().map(|launch| judge(launch, &measured[launch.split(' ').next().unwrap()])).unzip();
    let [hit_rate, cycles] = [0, 1].map(|measure| {
        let errors: Vec<_> = errors.iter().filter_map(|case| case[measure]).collect();
        errors.iter().sum::<f64>() / errors.len() as f64
    });
    // ptxas unrolls this kernel's loop further, and --registers keeps it from being asked.
    let unrolled = ["requests", "sectors"]
        .map(|count| format!("spmv_row_per_thread l1tex__t_{count}_pipe_lsu_mem_global_op_ld.sum"));
    assert_eq!(differing.concat(), unrolled);
    assert!(hit_rate <= 0.3 && cycles <= 8.0, "{hit_rate} points, {cycles}%");
    let claim = format!("{hit_rate:.2} points of L1 hit rate and {cycles:.1}% of cycles");
    assert!(include_str!("../../docs/interpreter.md").contains(&claim), "docs/interpreter.md no longer says {claim}");
}
