//! Chooses how much of one launch to simulate, runs that, and extends it.

use super::{
    scaled::{Beginning, Shares, Spread, scale_down},
    survey::Survey,
    tally::{Estimate, Tally},
    waves::{ROOMY_TURNOVERS, SETTLED_TURNOVERS, Waves, choose_places},
};
use crate::{
    Result,
    config::Hardware,
    model::{Gpu, LaunchStats, Observer, Sampler, occupancy::occupancy, types::Cycle},
    report::{Extension, Method},
    stats::{Counters, Counts},
    trace::Kernel,
};

/// Costs count records. A launch below the first is quick anyway, and no sample is to cost much more than the second.
const LEAST_COST: f64 = 1e6;
const MOST_COST: f64 = 4e7;
const LEAST_RECORDS: u64 = 20_000;
/// A launch that may stand for so many is simulated whole, since its error would be theirs too.
const MANY_REPEATS: u64 = 24;
/// The share of a launch that a sample aims for, and the most that is worth the loss of accuracy.
const AIMED_SHARE: f64 = 1.0 / 40.0;
const WORTHWHILE_SHARE: f64 = 0.6;
/// The least error of a scaled-down GPU.
const SCALING_ERROR: f64 = 0.03;

fn tune(name: &str, usual: f64) -> f64 {
    std::env::var(name).ok().map_or(usual, |own| own.parse().unwrap())
}

/// Runs a launch on a GPU, which may be another than the caller's, with the caller's observers.
pub(in crate::simulation) type Replay<'r, O> =
    &'r mut dyn FnMut(&mut Gpu<O>, Option<&mut dyn Sampler>) -> Result<LaunchStats>;

pub(super) struct Sampling<'a, 'g, O> {
    pub hardware: &'a Hardware,
    pub kernel: &'a Kernel<'a>,
    pub gpu: &'a mut Gpu<'g, O>,
    pub observer: &'a dyn Fn() -> O,
    pub replay: Replay<'a, O>,
    /// How many launches may have its figures.
    pub alike: u64,
    /// The traffic by which it may differ from a launch that finds L2 empty.
    pub inherited_bytes: f64,
}

impl<O: Observer> Sampling<'_, '_, O> {
    pub(super) fn run(mut self) -> Result<(LaunchStats, Extension)> {
        let (hardware, kernel) = (self.hardware, self.kernel);
        let (blocks, sms) = (kernel.stored_blocks(), u64::from(hardware.sm.count));
        let sm_blocks = occupancy(hardware, kernel.launch())?.blocks_per_sm.max(1);
        let is_short = kernel.records() < LEAST_RECORDS
            || self.alike >= MANY_REPEATS && (kernel.records() as f64) < MOST_COST / 4.0;
        if is_short || blocks != kernel.launch().blocks() || blocks < sms / 2 {
            return self.whole();
        }
        let wave = sm_blocks * sms;
        let survey = Survey::of(hardware, kernel, wave)?;
        let waves = blocks as f64 / wave as f64;
        let places = choose_places(&survey, waves);
        let turnovers = survey.footprint * f64::from(hardware.l2.partitions).sqrt() / hardware.l2.size.0.max(1) as f64;
        let filling = if turnovers <= ROOMY_TURNOVERS { 0.0 } else { SETTLED_TURNOVERS / turnovers };
        let least_waves = 3.0 * places.len() as f64 + survey.last_blocks_worth(wave) as f64 / wave as f64;
        let waves_share = least_waves / waves + filling;
        if tune("V", 0.0) > 0.0 {
            eprintln!(
                "k{} waves {waves:.1} cost {:.1e} foot {:.1e} private {} common {} span {:.1e} imb {:.2} places {} share {waves_share:.3} inh {:.1e}",
                kernel.index,
                survey.cost,
                survey.footprint,
                survey.is_private,
                survey.common_bytes,
                survey.read_span,
                survey.imbalance(),
                places.len(),
                self.inherited_bytes
            );
        }
        let sample = if survey.cost < LEAST_COST {
            None
        } else if waves_share > AIMED_SHARE
            && tune("S", 1.0) > 0.0
            && let Some(sms) = self.sms_for_private(&survey, waves)
        {
            Some((Method::Scaled, self.scaled(&survey, sms, blocks, 1.0)?))
        } else if survey.cost * waves_share.min(1.0) > tune("M", 2.0 * MOST_COST) {
            self.long_blocks(&survey, sm_blocks)?.map(|sample| (Method::Scaled, sample))
        } else if waves_share - filling < WORTHWHILE_SHARE {
            let mut sampler = Waves::new(hardware, &survey, &places, self.gpu.now(), (wave, 1.0));
            let stats = (self.replay)(self.gpu, Some(&mut sampler))?;
            let Some(estimate) = sampler.estimate(&stats, kernel.records()) else {
                return Ok((stats, Extension::EXACT));
            };
            Some((Method::Waves, (stats, estimate)))
        } else {
            None
        };
        match sample {
            Some((method, (stats, estimate))) => Ok(self.extend(method, stats, estimate)),
            None => self.whole(),
        }
    }

    fn whole(&mut self) -> Result<(LaunchStats, Extension)> {
        Ok(((self.replay)(self.gpu, None)?, Extension::EXACT))
    }

    /// The SMs of a smaller GPU come in such steps.
    fn sm_step(&self) -> u32 {
        self.hardware.l2.partitions * (self.kernel.launch().cluster_blocks() as u32).max(2)
    }

    /// The SMs of a smaller GPU that can stand for this one, if the blocks are independent enough.
    fn sms_for_private(&self, survey: &Survey, waves: f64) -> Option<u32> {
        let all = f64::from(self.hardware.sm.count);
        let sms = ((all * AIMED_SHARE / f64::from(self.sm_step())).round() as u32).max(1) * self.sm_step();
        let sms = tune("N", sms.into()) as u32;
        let scale = f64::from(sms) / all;
        // The smaller GPU must hold what all blocks read, and its reading that counts many times.
        let holds_common =
            survey.common_bytes <= scale * (self.hardware.l2.size.0 as f64 / 8.0).min(0.005 * survey.footprint);
        let ends_evenly = survey.imbalance() <= 1.0 + (0.02 * waves).max(0.25)
            || survey.imbalance() < 4.0 && waves <= 1.0 && self.kernel.launch().cluster_blocks() > 0;
        let is_alone = self.inherited_bytes <= 0.03 * survey.footprint;
        (survey.is_private && holds_common && ends_evenly && is_alone && scale <= 0.25 && survey.unit <= u64::from(sms))
            .then_some(sms)
    }

    fn smaller(&self, sms: u32, l2: f64, sharing: f64) -> Hardware {
        let shares = Shares { sms, l2, dram: (l2 * sharing).min(1.0) };
        scale_down(self.hardware, shares, self.kernel.launch().cluster_blocks() as u32)
    }

    /// Runs the share of `blocks` that falls to so many SMs. DRAM is `sharing` times as fast as their share of it.
    fn scaled(&mut self, survey: &Survey, sms: u32, blocks: u64, sharing: f64) -> Result<(LaunchStats, Estimate)> {
        let (all_blocks, all_records) = (survey.blocks() as f64, self.kernel.records() as f64);
        let sm_share = f64::from(sms) / f64::from(self.hardware.sm.count);
        let mut sampler = Spread::new(survey, (blocks as f64 * sm_share).ceil() as u64);
        let chosen = sampler.runs().iter().map(|run| run.end - run.start).sum::<u64>() as f64;
        // With few blocks for each SM, memory has to match the work that was chosen rather than the SMs.
        let whole_share = (all_blocks * sm_share).ceil().max(chosen) / all_blocks;
        let share = whole_share * survey.bytes_of(self.kernel, sampler.runs())? / (chosen * survey.mean_block_bytes());
        let hardware = self.smaller(sms, share, sharing);
        let stats = (self.replay)(&mut Gpu::new(&hardware, 1, self.observer)?, Some(&mut sampler))?;
        let run = Tally::of_run(&hardware, &stats, sampler.records);
        let all = &run * (all_records / run.records.max(1.0));
        let cold = stats.cold_start_cycles as f64;
        let cycles = cold + (run.cycles - cold) * whole_share * all_blocks / chosen;
        // Where the SMs decide, the time follows the blocks and not the records.
        let unevenness = (all_records * chosen / all_blocks / run.records.max(1.0) - 1.0).abs();
        let estimate = Estimate {
            cycles,
            counters: all.counters(),
            simulated_records: run.records,
            cycles_error: cycles
                * (SCALING_ERROR + unevenness + self.inherited_bytes / all.dram_bytes.max(survey.footprint).max(1.0)),
            dram_bytes_error: all.dram_bytes * SCALING_ERROR / 2.0 + self.inherited_bytes,
        };
        Ok((stats, estimate))
    }

    /// For a launch of which even a few waves take long. A few SMs run whole blocks. The launch's beginning, on them and
    /// on the whole GPU, shows what they miss of the data that blocks share.
    fn long_blocks(&mut self, survey: &Survey, sm_blocks: u64) -> Result<Option<(LaunchStats, Estimate)>> {
        let (hardware, kernel) = (self.hardware, self.kernel);
        let (blocks, all_sms) = (survey.blocks(), f64::from(hardware.sm.count));
        let (wave, cluster) = (sm_blocks * u64::from(hardware.sm.count), kernel.launch().cluster_blocks() as u32);
        let affordable = (all_sms * MOST_COST / survey.cost) as u32;
        let sms = if affordable >= self.sm_step() { affordable / self.sm_step() * self.sm_step() } else { cluster };
        let waves = (MOST_COST / (survey.cost / blocks as f64 * (sm_blocks * u64::from(sms)) as f64)).max(2.0) as u64;
        if survey.unit > u64::from(sms) || f64::from(sms) > all_sms / 2.0 || survey.imbalance() > 4.0 {
            return Ok(None);
        }
        let share = f64::from(sms) / all_sms;
        let records = kernel.records() as f64 * (MOST_COST / 3.0 / survey.cost).min(AIMED_SHARE);
        let mut beginning = Beginning::new(hardware, self.gpu.now(), records);
        (self.replay)(self.gpu, Some(&mut beginning))?;
        let small_rate = |this: &mut Self, sharing| -> Result<_> {
            let small = this.smaller(sms, share, sharing);
            let mut beginning = Beginning::new(&small, Cycle::ZERO, records * share);
            (this.replay)(&mut Gpu::new(&small, 1, this.observer)?, Some(&mut beginning))?;
            Ok(beginning.rate())
        };
        let (Some(real), Some(alone)) = (beginning.rate(), small_rate(self, 1.0)?) else { return Ok(None) };
        let sharing = (alone.dram_bytes / real.dram_bytes.max(f64::MIN_POSITIVE)).max(1.0);
        let Some(small) = small_rate(self, sharing)? else { return Ok(None) };
        let (stats, mut estimate) = self.scaled(survey, sms, blocks.min(waves * wave), sharing)?;

        let slowing = real.cycles / (small.cycles * share).max(f64::MIN_POSITIVE);
        estimate.cycles_error += estimate.cycles * (slowing - 1.0).abs();
        estimate.cycles *= slowing;
        let [real, small] = [real, small].map(|rate| (&rate * kernel.records() as f64).counters());
        correct_reads(&mut estimate.counters, &real, &small);
        self.allow_for_reuse(survey, blocks.div_ceil(wave), &mut estimate);
        estimate.simulated_records += records;
        Ok(Some((stats, estimate)))
    }

    /// Later waves find in L2 what the first one fetched, if a wave's data fits.
    fn allow_for_reuse(&self, survey: &Survey, waves: u64, estimate: &mut Estimate) {
        let (l2, dram) = (&self.hardware.l2, &mut estimate.counters.dram);
        let (most, room) = (dram.read_bytes as f64, l2.size.0 as f64 / f64::from(l2.partitions));
        let least = most.min(survey.read_span);
        let kept = (2.0 - 1.25 * most / waves as f64 / room).clamp(0.0, 1.0);
        let reads = most - kept * (most - least);
        dram.read_sectors = (reads / self.hardware.sector.0 as f64) as u64;
        // A small L2 keeps back less of what is written.
        let writes = (l2.dirty_share * l2.size.0 as f64).min(dram.write_bytes as f64);
        estimate.dram_bytes_error = (most - reads).max(reads - least) + 0.15 * reads + writes + self.inherited_bytes;
    }

    /// Makes the figures of the part that ran those of the whole launch.
    fn extend(&self, method: Method, mut stats: LaunchStats, estimate: Estimate) -> (LaunchStats, Extension) {
        let Estimate { cycles, mut counters, simulated_records, cycles_error, dram_bytes_error } = estimate;
        let (dram, sector) = (&mut counters.dram, self.hardware.sector.0);
        (dram.read_bytes, dram.write_bytes) =
            (dram.read_sectors.saturating_mul(sector), dram.write_sectors.saturating_mul(sector));
        (dram.code_read_sectors, dram.code_read_bytes) =
            (stats.counters.dram.code_read_sectors, stats.counters.dram.code_read_bytes);
        share_out(&mut counters, &mut stats.by_site.0);
        stats.counters = counters;
        let mut cycles = cycles.round() as u64;
        if method == Method::Scaled && self.gpu.now() > Cycle::ZERO {
            cycles = cycles.saturating_sub(std::mem::take(&mut stats.cold_start_cycles));
        }
        stats.stretch(self.hardware, self.kernel, cycles);
        let extension = Extension {
            method,
            repeats: None,
            simulated: (simulated_records / self.kernel.records() as f64).min(1.0),
            microseconds_error: stats.microseconds * cycles_error / cycles.max(1) as f64,
            dram_bytes_error: dram_bytes_error as u64,
        };
        (stats, extension)
    }
}

/// Scales what reads do beyond the SMs by how the `real` GPU differed from the `small` one in the same work.
fn correct_reads(all: &mut Counters, real: &Counters, small: &Counters) {
    let share = |count: u64, part: u64, whole: u64| (count as f64 * part as f64 / whole.max(1) as f64).round() as u64;
    let (asked, real_asked) = (all.l1.read_sectors, real.l1.read_sectors);
    let as_real = |own: &mut u64, real: u64| *own = share(real, asked, real_asked);
    for (own, real) in [(&mut all.l2.read, &real.l2.read), (&mut all.l2.fabric_read, &real.l2.fabric_read)] {
        [(&mut own.hit, real.hit), (&mut own.merged, real.merged), (&mut own.miss, real.miss)]
            .into_iter()
            .for_each(|(own, real)| as_real(own, real));
    }
    as_real(&mut all.l2.read_requests, real.l2.read_requests);
    as_real(&mut all.l2.coalesced_sectors, real.l2.coalesced_sectors);
    let dram = &mut all.dram;
    dram.row_hits = share(dram.row_hits, real.dram.row_hits, small.dram.row_hits);
    dram.row_misses = share(dram.row_misses, real.dram.row_misses, small.dram.row_misses);
    as_real(&mut dram.read_sectors, real.dram.read_sectors);
    dram.read_bytes = share(real.dram.read_bytes, asked, real_asked);
}

/// Scales the sites' counters so that they add up to `total`.
fn share_out(total: &mut Counters, sites: &mut [Counters]) {
    let values = |counters: &mut Counters| {
        let mut all = Vec::new();
        counters.for_each(&mut |count| all.push(u128::from(*count)));
        all
    };
    let mut sum = Counters::default();
    sites.iter().for_each(|site| sum += site);
    let (mut wanted, mut left) = (values(total), values(&mut sum));
    for site in sites {
        let mut columns = wanted.iter_mut().zip(&mut left);
        site.for_each(&mut |count| {
            let Some((wanted, left)) = columns.next() else { return };
            let own = (*wanted * u128::from(*count)).checked_div(*left).unwrap_or(0);
            (*wanted, *left, *count) = (*wanted - own, *left - u128::from(*count), own as u64);
        });
    }
}
