//! `--fast` against full runs. The GPU has a small L2, so that short traces reach its steady state.

use proptest::prelude::*;
use warpsim::{
    Config, Report, Simulation, Trace,
    report::{Counters, Method},
    trace::{Class, Operand, Operation, TraceWriter},
};

use crate::{
    command::{json, refuses, succeeds},
    common::{Warp, add_kernel, global, h100, kernel, launch, scatter, seeded},
};

const SMALL_L2: &str = "l2.size=10MiB";
const ARRAY: u64 = 1 << 34;
/// Blocks of 8 warps that an H100 runs at once.
const WAVE: u32 = 8 * 132;
const COPY: [&str; 6] = ["load f32x4 a[i]", "store f32x4 b[i]", "--grid", "8000", "--block", "256"];

fn dram(counters: &Counters) -> f64 {
    (counters.dram.read_bytes + counters.dram.write_bytes) as f64
}

fn fast_run(trace: &Trace, config: &Config) -> Report {
    Simulation::new(trace, config).threads(1).fast().run().unwrap()
}

/// Checks the bounds of every launch and of the total. Returns the errors of time and DRAM's traffic, as shares.
fn against_full_run(trace: &Trace) -> (Report, [f64; 2]) {
    let config = h100(&[SMALL_L2]);
    let (full, fast) = (Simulation::new(trace, &config).threads(1).run().unwrap(), fast_run(trace, &config));
    for (full, fast) in full.kernels.iter().zip(&fast.kernels) {
        let (bound, errors) =
            (fast.fast.unwrap(), [fast.microseconds - full.microseconds, dram(&fast.counters) - dram(&full.counters)]);
        let holds = errors[0].abs() <= bound.microseconds_error && errors[1].abs() <= bound.dram_bytes_error as f64;
        assert!(holds, "kernel {} is off by {errors:?}, with {bound:?}", full.index);
    }
    let (bound, time, bytes) = (fast.total.fast.unwrap(), full.total.microseconds, dram(&full.total.counters));
    let errors = [(fast.total.microseconds - time).abs(), (dram(&fast.total.counters) - bytes).abs()];
    assert!(
        errors[0] <= bound.microseconds_error && errors[1] <= bound.dram_bytes_error as f64,
        "{errors:?} {bound:?}"
    );
    (fast, [errors[0] / time, errors[1] / bytes])
}

/// Reads a line of each of so many arrays, and writes one.
fn stream(warp: &mut Warp, number: u64, arrays: u64) {
    (0..arrays).for_each(|array| warp.load((array + 2) * ARRAY + number * 128, 4).done());
    warp.await_loads().compute(Class::Float, 8).store(ARRAY + number * 128, 4);
}

fn program(launches: u64, add: impl Fn(&mut TraceWriter, u64)) -> Trace {
    let mut writer = TraceWriter::temporary().unwrap();
    (0..launches).for_each(|number| add(&mut writer, number));
    writer.finish().unwrap()
}

fn add_reader(writer: &mut TraceWriter, name: &str, base: u64, stride: u64) {
    add_kernel(writer, launch(name, 64, 256), |warp, number| {
        (0..4).for_each(|row| warp.load(base + (4 * number + row) * 32 * stride, stride as i64).done());
        warp.await_loads().store(ARRAY + number * 128, 4);
    });
}

#[test]
fn the_bound_holds_for_launches_that_end_as_l2_starts_to_write_back() {
    let copy = "load f32 a[i]; store f32 b[i]";
    for (pattern, grid) in [("store f32x4 b[i]", "9500"), ("store f32x4 b[i]", "12000"), (copy, "16000")] {
        let total = |flags: &[&str]| {
            json(&[&["pattern", pattern, "--grid", grid, "--block", "256"], flags].concat())["total"].clone()
        };
        let (full, fast) = (total(&[]), total(&["--fast"]));
        for (figure, bound) in [("/microseconds", "microseconds_error"), ("/dram/write_bytes", "dram_bytes_error")] {
            let [real, own] = [&full, &fast].map(|total| total.pointer(figure).unwrap().as_f64().unwrap());
            assert!((own - real).abs() <= fast["fast"][bound].as_f64().unwrap(), "{pattern} {grid}: {own} for {real}");
        }
    }
}

#[test]
fn independent_blocks_need_a_thirtieth_of_the_work() {
    let (report, errors) = against_full_run(&kernel(21 * WAVE, 256, |warp, number| stream(warp, number, 3)));
    let own = report.kernels[0].fast.unwrap();
    assert!(own.method == Method::Scaled && own.simulated < 1.0 / 30.0, "{own:?}");
    assert!(errors.iter().all(|&error| error < 0.02), "{errors:?}");
}

#[test]
fn blocks_that_read_one_table_keep_the_whole_l2() {
    let (report, errors) = against_full_run(&kernel(40 * WAVE, 256, |warp, number| {
        warp.load(2 * ARRAY + scatter(number, 0, 0) % 8192 * 128, 4).await_loads().store(ARRAY + number * 128, 4);
    }));
    let own = report.kernels[0].fast.unwrap();
    assert!(own.method == Method::Waves && own.simulated < 0.75, "{own:?}");
    assert!(errors.iter().all(|&error| error < 0.02), "{errors:?}");
}

#[test]
fn sharing_is_found_late_in_a_long_block() {
    // As in attention, each block first reads its own data, and then that of its group.
    let trace = kernel(264, 128, |warp, number| {
        (0..200).for_each(|row| warp.load(ARRAY + (number * 200 + row) * 128, 4).await_loads().done());
        (0..200).for_each(|row| warp.load(2 * ARRAY + (number / 64 * 200 + row) * 128, 4).await_loads().done());
    });
    assert_eq!(against_full_run(&trace).0.kernels[0].fast.unwrap().method, Method::Whole);
}

#[test]
fn one_long_block_is_not_left_out() {
    let (_, [time, _]) = against_full_run(&kernel(24 * WAVE, 256, |warp, number| {
        let rounds = if number == 8 * 20_011 { 300 } else { 0 };
        (0..rounds).for_each(|round| warp.load(9 * ARRAY + round * 128, 4).await_loads().done());
        stream(warp, number, 1);
    }));
    assert!(time < 0.02, "{time}");
}

#[test]
fn updates_of_one_counter_queue_as_on_the_whole_gpu() {
    let (_, [time, _]) = against_full_run(&kernel(30 * WAVE, 256, |warp, number| {
        stream(warp, number, 1);
        warp.record(global(Operation::Reduction), 1, Operand::Strided { base: 9 * ARRAY, stride: 0 });
    }));
    assert!(time < 0.02, "{time}");
}

proptest! {
    #![proptest_config(seeded(6))]

    /// Blocks differ at random and along the grid, and a band of them scatters its loads.
    #[test]
    fn the_bound_holds_for_irregular_kernels(
        seed: u64, noise in 1..4u64, ramp in 0..3u64, band in 0..20_000u64, width in 0..3000u64, shares_table: bool,
    ) {
        let blocks = 22 * WAVE;
        let (report, _) = against_full_run(&kernel(blocks, 256, |warp, number| {
            let block = number / 8;
            if (band..band + width).contains(&block) {
                warp.load(20 * ARRAY + number * 1024, 32);
            }
            if shares_table {
                warp.load(21 * ARRAY + scatter(number, seed, 0) % 4096 * 128, 4);
            }
            stream(warp, number, 1 + scatter(block, seed, 1) % noise + ramp * block / u64::from(blocks));
        }));
        prop_assert!(report.total.fast.unwrap().microseconds_error < 0.25 * report.total.microseconds);
    }
}

#[test]
fn layers_with_their_own_weights_are_simulated_a_few_times() {
    let trace = program(1000, |writer, number| {
        add_reader(writer, ["up", "down"][number as usize % 2], 2 * ARRAY + (number << 20), 4)
    });
    let (report, errors) = against_full_run(&trace);
    assert!(report.total.fast.unwrap().simulated < 1.0 / 20.0, "{:?}", report.total.fast);
    assert!(errors.iter().all(|&error| error < 0.02), "{errors:?}");
    let last = &report.kernels[999];
    assert_eq!(report.kernels[last.fast.unwrap().repeats.unwrap()].name, last.name);
}

#[test]
fn a_launch_with_another_stride_or_with_its_input_in_l2_is_no_repeat() {
    // The buffers are all new in the first round, and all in L2 from then on.
    let ring = program(60, |writer, number| add_reader(writer, "step", 2 * ARRAY + ((number % 12) << 20), 4));
    let (report, _) = against_full_run(&ring);
    assert!(report.kernels[11].counters.dram.read_bytes > 0 && report.kernels[59].counters.dram.read_bytes == 0);
    assert!(report.total.fast.unwrap().repeated > 30);

    let strides =
        program(30, |writer, number| add_reader(writer, "step", 2 * ARRAY + (number << 24), 4 << (number / 29)));
    assert_eq!(against_full_run(&strides).0.kernels[29].fast.unwrap().method, Method::Whole);
}

#[test]
fn a_launch_after_repeats_finds_what_they_left_in_l2() {
    let trace = program(31, |writer, number| match number {
        30 => add_reader(writer, "last", 2 * ARRAY + (29 << 20), 4),
        _ => add_reader(writer, "step", 2 * ARRAY + (number << 20), 4),
    });
    let (report, _) = against_full_run(&trace);
    assert_eq!(report.kernels[29].fast.unwrap().method, Method::Repeat);
    assert_eq!(report.kernels[30].counters.dram.read_bytes, 0);
}

#[test]
fn a_small_launch_is_exact() {
    let trace = "traces/h100/copy.wtrace";
    let mut fast = json(&["run", trace, "--fast"]);
    assert_eq!(fast["kernels"][0].as_object_mut().unwrap().shift_remove("fast").unwrap()["microseconds_error"], 0.0);
    assert_eq!(fast["kernels"], json(&["run", trace])["kernels"]);
    assert!(
        succeeds(&["run", trace, "--fast"]).contains("Fast      It was simulated whole, so the figures are exact.")
    );
}

#[test]
fn threads_and_breakdowns_change_nothing_and_the_breakdowns_add_up() {
    let trace = program(12, |writer, number| match number {
        10 => add_kernel(writer, launch("table", 30 * WAVE, 256), |warp, number| {
            warp.load(2 * ARRAY + number % 8192 * 128, 4).await_loads().store(ARRAY + number * 128, 4);
        }),
        _ => add_reader(writer, "step", 3 * ARRAY + (number << 20), 4),
    });
    let config = h100(&[SMALL_L2]);
    let (one, simulation) = (fast_run(&trace, &config), Simulation::new(&trace, &config).fast().threads(3));
    assert!(one == simulation.run().unwrap());
    let explained = simulation.attribute().run().unwrap();
    assert!(one.total == explained.total && one.total.fast.unwrap().sampled == 1);
    for kernel in &explained.kernels {
        let cost = &kernel.attribution.as_ref().unwrap().total.cost;
        assert_eq!((cost.dram_read_bytes + cost.dram_write_bytes) as f64, dram(&kernel.counters));
    }
}

#[test]
fn every_output_says_what_was_extended() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, page] = ["copy.wtrace", "page.html"].map(|name| folder.path().join(name).display().to_string());
    succeeds(&[&["pattern", "--fast", "-o", &trace], &COPY[..]].concat());
    let said = "ran on a scaled-down GPU";
    assert!(succeeds(&["run", &trace, "--fast", "--html", &page]).contains(said));
    assert!(std::fs::read_to_string(&page).unwrap().contains(said));
    assert!(succeeds(&["run", &trace, "--fast", "--format", "csv"]).contains(",fast.microseconds_error,"));
    assert!(succeeds(&["compare", &trace, "--fast", "--gpu", "h100", "--gpu", "a100"]).contains(said));
    let sweep = json(&["sweep", &trace, "--fast", "--vary", "dram.gigabytes_per_second=2000,3000"]);
    assert_eq!(sweep["points"][1]["total"]["fast"]["sampled"], 1);

    assert!(refuses(&["run", &trace, "--fast", "--misses"]).contains("--misses cannot go with --fast"));
    assert!(refuses(&["run", &trace, "--fast", "--ramulator", &format!("{page}.txt")]).contains("needs every access"));
}
