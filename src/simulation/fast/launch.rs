//! Chooses how much of one launch to simulate, runs that, and extends it.

use super::{
    scaled::{Beginning, MOST_RUNS, Shares, Spread, scale_down},
    survey::{FEW_WAVES, Survey},
    tally::{Estimate, Tally},
    waves::{ROOMY_TURNOVERS, SETTLED_TURNOVERS, Terms, Waves, choose_places},
};
use crate::{
    Result,
    config::Hardware,
    model::{
        Gpu, LaunchStats, Observer, Sampler,
        occupancy::{check_cluster_fits, occupancy},
        types::Cycle,
    },
    report::{Extension, Method},
    stats::{Counters, Counts},
    trace::Kernel,
};

/// Costs count records. A launch below the first is quick anyway, and no sample is to cost much more than the second.
const LEAST_COST: f64 = 1e6;
const MOST_COST: f64 = 4e7;
const LEAST_RECORDS: u64 = 20_000;
/// The error of a launch that may stand for so many is theirs too, so it is sampled only where that is most accurate.
const MANY_REPEATS: u64 = 16;
/// The share of a launch that a sample aims for, of one that has many repeats, and the most that is worth while.
const AIMED_SHARE: f64 = 1.0 / 40.0;
const REPEATED_SHARE: f64 = 0.2;
const WORTHWHILE_SHARE: f64 = 0.6;
/// A scaled-down GPU runs at least so many waves, and at least this share of them.
const LEAST_SCALED_WAVES: f64 = 14.0;
const SCALED_WAVES_SHARE: f64 = 0.4;
/// The least errors of a scaled-down GPU.
const SCALED_TIME_ERROR: f64 = 0.025;
const SCALED_DRAM_ERROR: f64 = 0.015;
/// No scaled-down GPU is used if what it cannot see may change the launch by more.
const MOST_UNSEEN: f64 = 0.04;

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

/// A launch that is large enough to be sampled.
struct Surveyed {
    survey: Survey,
    sm_blocks: u64,
    waves: f64,
    /// The cells at which to measure waves.
    places: Vec<usize>,
}

type Sample = (LaunchStats, Estimate);

impl<O: Observer> Sampling<'_, '_, O> {
    pub(super) fn run(mut self) -> Result<(LaunchStats, Extension)> {
        let (hardware, kernel) = (self.hardware, self.kernel);
        let (blocks, sms) = (kernel.stored_blocks(), u64::from(hardware.sm.count));
        let sm_blocks = occupancy(hardware, kernel.launch())?.blocks_per_sm.max(1);
        check_cluster_fits(hardware, kernel.launch(), sm_blocks)?;
        if kernel.records() < LEAST_RECORDS || blocks != kernel.launch().blocks() || blocks < sms / 2 {
            return self.whole();
        }
        let wave = sm_blocks * sms;
        let (survey, waves) = (Survey::of(hardware, kernel, wave)?, blocks as f64 / wave as f64);
        if survey.cost < LEAST_COST {
            return self.whole();
        }
        let launch = &Surveyed { places: choose_places(&survey, waves), survey, sm_blocks, waves };
        let (measuring, filling) = self.shares_for_waves(launch);
        let survey = &launch.survey;
        if tune("V", 0.0) > 0.0 {
            eprintln!(
                "k{} waves {waves:.1} cost {:.1e} foot {:.1e} reach {} common {} span {:.1e} imb {:.2} places {} share {measuring:.3}+{filling:.3} inh {:.1e} sms {:?}",
                kernel.index,
                survey.cost,
                survey.footprint,
                survey.reach,
                survey.common_bytes,
                survey.read_span,
                survey.imbalance(),
                launch.places.len(),
                self.inherited_bytes,
                self.sms_that_suffice(launch)
            );
        }
        let is_long = survey.cost * (measuring + filling).min(1.0) > tune("M", 2.0 * MOST_COST);
        let sample = match self.sms_that_suffice(launch).filter(|_| is_long || measuring + filling > AIMED_SHARE / 2.0)
        {
            Some(sms) if survey.reach == 0 => Some(self.scaled(launch, sms, self.waves_to_run(launch, sms), 1.0)?),
            Some(sms) => self.scaled_waves(launch, sms)?,
            None if is_long => self.long_blocks(launch)?,
            None => None,
        };
        if let Some(sample) = sample {
            return Ok(self.extend(Method::Scaled, sample));
        } else if measuring > WORTHWHILE_SHARE || self.alike >= MANY_REPEATS && survey.cost < MOST_COST {
            return self.whole();
        }
        let terms = self.terms(launch, hardware.sm.count);
        let mut sampler = Waves::new(hardware, survey, &launch.places, self.gpu.now(), terms);
        let stats = (self.replay)(self.gpu, Some(&mut sampler))?;
        Ok(match sampler.estimate(&stats, kernel.records()) {
            Some(estimate) => self.extend(Method::Waves, (stats, estimate)),
            None => (stats, Extension::EXACT),
        })
    }

    fn whole(&mut self) -> Result<(LaunchStats, Extension)> {
        Ok(((self.replay)(self.gpu, None)?, Extension::EXACT))
    }

    /// The shares of a launch that a sample of its waves needs: to measure, and to wait for L2 to fill.
    fn shares_for_waves(&self, Surveyed { survey, sm_blocks, waves, places }: &Surveyed) -> (f64, f64) {
        let Hardware { sm, l2, .. } = self.hardware;
        let ending = survey.last_blocks_worth(sm_blocks * u64::from(sm.count)) as f64 / survey.blocks() as f64;
        let turnovers = survey.footprint * f64::from(l2.partitions).sqrt() / l2.size.0.max(1) as f64;
        let filling = if turnovers <= ROOMY_TURNOVERS { 0.0 } else { SETTLED_TURNOVERS / turnovers };
        (3.0 * places.len() as f64 / waves + ending, filling)
    }

    fn share_of(&self, sms: u32) -> f64 {
        f64::from(sms) / f64::from(self.hardware.sm.count)
    }

    fn terms(&self, launch: &Surveyed, sms: u32) -> Terms {
        let (scale, most_records) =
            (self.share_of(sms), self.kernel.records() as f64 * 3.0 * MOST_COST / launch.survey.cost);
        Terms {
            wave: launch.sm_blocks * u64::from(sms),
            scale,
            inherited_bytes: self.inherited_bytes * scale,
            most_records,
        }
    }

    /// The SMs of a smaller GPU come in such steps.
    fn sm_step(&self) -> u32 {
        self.hardware.l2.partitions * (self.kernel.launch().cluster_blocks() as u32).max(2)
    }

    /// The SMs of a smaller GPU that can stand for this one, if the blocks are independent enough.
    fn sms_that_suffice(&self, Surveyed { survey, sm_blocks, waves, .. }: &Surveyed) -> Option<u32> {
        let (all, step) = (self.hardware.sm.count, self.sm_step());
        let aim = if self.alike >= MANY_REPEATS { REPEATED_SHARE.min(MOST_COST / survey.cost) } else { AIMED_SHARE };
        let least = ((f64::from(all) * tune("S", aim)) as u32 / step).max(1) * step;
        let ends_evenly =
            survey.imbalance() <= if *waves < FEW_WAVES as f64 { 1.5 } else { 1.0 + 2.0 * MOST_UNSEEN * waves };
        let is_alone = self.inherited_bytes <= MOST_UNSEEN * survey.footprint && !survey.writes_common;
        let suffices = |&sms: &u32| {
            let (share, wave) = (self.share_of(sms), sm_blocks * u64::from(sms));
            let room = share * self.hardware.l2.size.0 as f64 / 4.0;
            // It fetches what all blocks read just once too, but that counts many times.
            let holds_common = survey.common_bytes <= room.min(share * survey.footprint * SCALED_DRAM_ERROR / 2.0);
            let is_near = 32 * survey.reach <= (share * survey.blocks() as f64) as u64 && *waves >= LEAST_SCALED_WAVES;
            let holds_shared = survey.reach == 0 || is_near && survey.reuse_bytes(wave) <= room;
            holds_common && holds_shared && survey.unit <= u64::from(sms)
        };
        (least..=all / 4).step_by(step as usize).find(suffices).filter(|_| ends_evenly && is_alone)
    }

    /// A GPU that runs fewer waves gets as much less L2, and that must still hold a wave's data.
    fn waves_to_run(&self, Surveyed { survey, waves, .. }: &Surveyed, sms: u32) -> f64 {
        let kept = survey.footprint / waves + survey.common_bytes / self.share_of(sms);
        let share = SCALED_WAVES_SHARE.max(4.0 * kept / self.hardware.l2.size.0 as f64);
        let affordable = waves * MOST_COST / (survey.cost * self.share_of(sms));
        (share * waves).max(LEAST_SCALED_WAVES * survey.imbalance()).min(affordable.max(FEW_WAVES as f64))
    }

    fn smaller(&self, shares: Shares) -> Hardware {
        scale_down(self.hardware, shares, self.kernel.launch().cluster_blocks() as u32)
    }

    fn on_smaller(&mut self, hardware: &Hardware, sampler: &mut dyn Sampler) -> Result<LaunchStats> {
        (self.replay)(&mut Gpu::new(hardware, 1, self.observer)?, Some(sampler))
    }

    /// Adds what a scaled-down GPU cannot show: chance, the longest blocks, and what L2 held.
    fn add_scaling_errors(&self, launch: &Surveyed, estimate: &mut Estimate) {
        let dram_bytes = estimate.counters.dram.bytes() as f64;
        let stragglers =
            if launch.survey.lengths.is_empty() { (launch.survey.imbalance() - 1.0) / launch.waves / 2.0 } else { 0.0 };
        let inherited = (self.inherited_bytes / dram_bytes.max(1.0)).min(MOST_UNSEEN);
        estimate.cycles_error += estimate.cycles * (SCALED_TIME_ERROR + stragglers + inherited);
        estimate.dram_bytes_error += dram_bytes * SCALED_DRAM_ERROR + self.inherited_bytes;
    }

    /// For blocks that share data only with their neighbours, which therefore run in long stretches.
    fn scaled_waves(&mut self, launch: &Surveyed, sms: u32) -> Result<Option<Sample>> {
        let hardware = self.smaller(Shares::even(sms, self.share_of(sms)));
        let mut sampler = Waves::new(&hardware, &launch.survey, &launch.places, Cycle::ZERO, self.terms(launch, sms));
        let stats = self.on_smaller(&hardware, &mut sampler)?;
        let Some(mut estimate) = sampler.estimate(&stats, self.kernel.records()) else { return Ok(None) };
        self.add_scaling_errors(launch, &mut estimate);
        Ok(Some((stats, estimate)))
    }

    /// Runs about so many `waves` on so many SMs. DRAM is `sharing` times as fast as their share of it.
    fn scaled(&mut self, launch: &Surveyed, sms: u32, waves: f64, sharing: f64) -> Result<Sample> {
        let (all_blocks, all_records) = (launch.survey.blocks() as f64, self.kernel.records() as f64);
        let (own_blocks, wave) = ((all_blocks * self.share_of(sms)).ceil(), launch.sm_blocks * u64::from(sms));
        // Whole waves are left out, so that the last one stays as full as it is.
        let left_out = (launch.waves - waves).max(0.0) as u64 * wave;
        let mut sampler = Spread::new(self.hardware, &launch.survey, own_blocks as u64 - left_out, wave);
        // Memory has to match the work that was chosen, which for a few blocks is not quite the SMs' share.
        let share = (sampler.blocks + left_out) as f64 * sampler.work / all_blocks;
        let l2_size = sampler.blocks as f64 * sampler.work / all_blocks;
        let hardware = self.smaller(Shares { sms, l2_size, l2: share, dram: (share * sharing).min(1.0) });
        let stats = self.on_smaller(&hardware, &mut sampler)?;

        let run = Tally::of_run(&hardware, &stats, sampler.records);
        let rate = sampler.rate().unwrap_or_else(|| run.per_record());
        let is_whole = left_out == 0 && !launch.survey.lengths.is_empty();
        let cycles = run.cycles + if is_whole { 0.0 } else { rate.cycles * (share * all_records - run.records) };
        let counters = (&run * (all_records / run.records.max(1.0))).counters();
        // How far the sample's records are from its share tells how much the blocks differ.
        let chance = (run.records / (l2_size * all_records) - 1.0).abs() / 2.0
            + launch.survey.chance(sampler.blocks.min(MOST_RUNS));
        let mut estimate = Estimate {
            cycles,
            simulated_records: run.records,
            cycles_error: cycles * (chance + sampler.unlikeness() / 2.0),
            dram_bytes_error: counters.dram.bytes() as f64 * chance,
            counters,
        };
        self.add_scaling_errors(launch, &mut estimate);
        Ok((stats, estimate))
    }

    /// For a launch of which even a few waves take long. A few SMs run whole blocks. The launch's beginning, on them and
    /// on the whole GPU, shows what they miss of the data that blocks share.
    fn long_blocks(&mut self, launch: &Surveyed) -> Result<Option<Sample>> {
        let (hardware, kernel, survey) = (self.hardware, self.kernel, &launch.survey);
        let (all_sms, step) = (hardware.sm.count, self.sm_step());
        let budget = MOST_COST.min(survey.cost * AIMED_SHARE * 2.0);
        let affordable = (f64::from(all_sms) * budget / survey.cost) as u32;
        let sms = if affordable >= step { affordable / step * step } else { kernel.launch().cluster_blocks() as u32 };
        let share = self.share_of(sms);
        if survey.unit > u64::from(sms) || sms > all_sms / 4 || survey.imbalance() > 1.0 + (launch.waves / 8.0).max(0.5)
        {
            return Ok(None);
        }
        let records = kernel.records() as f64 * budget / 3.0 / survey.cost;
        let mut beginning = Beginning::new(hardware, self.gpu.now(), records);
        (self.replay)(self.gpu, Some(&mut beginning))?;
        let mut small_rate = |sharing: f64| -> Result<_> {
            let small = self.smaller(Shares { dram: (share * sharing).min(1.0), ..Shares::even(sms, share) });
            let mut beginning = Beginning::new(&small, Cycle::ZERO, records * share);
            self.on_smaller(&small, &mut beginning).map(|_| beginning.rate())
        };
        let (Some(real), Some(alone)) = (beginning.rate(), small_rate(1.0)?) else { return Ok(None) };
        let sharing = (alone.dram_bytes / real.dram_bytes.max(f64::MIN_POSITIVE)).max(1.0);
        let Some(small) = small_rate(sharing)? else { return Ok(None) };
        let waves = (launch.waves * budget / (survey.cost * share)).max(2.5);
        let (stats, mut estimate) = self.scaled(launch, sms, waves, sharing)?;

        let slowing = real.cycles / (small.cycles * share).max(f64::MIN_POSITIVE);
        estimate.cycles_error += estimate.cycles * (slowing - 1.0).abs();
        estimate.cycles *= slowing;
        let [real, small] = [real, small].map(|rate| (&rate * kernel.records() as f64).counters());
        correct_reads(&mut estimate.counters, &real, &small);
        self.allow_for_reuse(launch, &mut estimate);
        estimate.simulated_records += records;
        Ok(Some((stats, estimate)))
    }

    /// Later waves find in L2 what the first one fetched, if a wave's data fits.
    fn allow_for_reuse(&self, Surveyed { survey, waves, .. }: &Surveyed, estimate: &mut Estimate) {
        let (Hardware { l2, sector, .. }, dram) = (self.hardware, &mut estimate.counters.dram);
        let (most, room) = (dram.read_bytes as f64, l2.size.0 as f64 / f64::from(l2.partitions));
        let least = most.min(survey.read_span);
        let kept = (2.0 - 1.25 * most / waves.ceil() / room).clamp(0.0, 1.0);
        let reads = most - kept * (most - least);
        // The small L2 is too small for that, and so it also keeps less of what is written.
        let dirty = (l2.dirty_share * l2.size.0 as f64).min(dram.write_bytes as f64);
        let writes = dram.write_bytes as f64 - if reads < room { dirty } else { 0.0 };
        [dram.read_sectors, dram.write_sectors] = [reads, writes].map(|bytes| bytes as u64 / sector.0);
        estimate.dram_bytes_error = (most - reads).max(reads - least) + 0.25 * reads + dirty + self.inherited_bytes;
    }

    /// Makes the figures of the part that ran those of the whole launch.
    fn extend(&self, method: Method, (mut stats, estimate): Sample) -> (LaunchStats, Extension) {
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
            simulated: (simulated_records / self.kernel.records() as f64).min(1.0),
            microseconds_error: stats.microseconds * cycles_error / cycles.max(1) as f64,
            dram_bytes_error: dram_bytes_error as u64,
            ..Extension::EXACT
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
