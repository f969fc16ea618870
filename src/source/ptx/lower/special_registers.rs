//! Special registers, such as `%tid`.

use super::{FREE, Lowering, each, same, unsupported};
use crate::{
    Error, Result,
    base::text::excerpt,
    source::ptx::{
        code::{Action, Cost, special},
        memory::SHARED_START,
        rows::Slot,
    },
    trace::{Class, LANES, Launch},
};

const SYSTEM: Cost = &[(Class::System, 1)];
const UNIFORM: Cost = &[(Class::Uniform, 1)];
/// Where cooperative groups keep their scratch space, within the driver's part of shared memory.
const SCRATCH_OFFSET: u64 = 256;

impl Lowering<'_, '_> {
    pub(super) fn special(&mut self, name: &str) -> Result<Slot> {
        let (stem, axis) = name.split_once('.').unwrap_or((name, "x"));
        let axis = ["x", "y", "z"].iter().position(|own| *own == axis);
        let Launch { grid, block, cluster, .. } = *self.setting.launch;
        let [wide, high, deep] = cluster.map(u64::from);
        let (class, slot) = match (stem, axis) {
            ("%tid", Some(axis)) => (SYSTEM, special::THREAD[axis]),
            ("%ctaid", Some(axis)) => (UNIFORM, special::BLOCK[axis]),
            ("%ntid", Some(axis)) => (FREE, self.constant(block[axis].into())),
            ("%nctaid", Some(axis)) => (FREE, self.constant(grid[axis].into())),
            ("%clusterid" | "%cluster_ctaid", Some(axis)) => {
                let side = u64::from(cluster[axis]);
                let is_within = stem == "%cluster_ctaid";
                let part = each(move |block, _, _| if is_within { block % side } else { block / side });
                return Ok(self.temporary(UNIFORM, &[special::BLOCK[axis]], part));
            }
            ("%cluster_ctarank", _) => {
                let rank = each(move |x, y, z| x % wide + wide * (y % high + high * (z % deep)));
                return Ok(self.temporary(UNIFORM, &special::BLOCK, rank));
            }
            ("%nclusterid", Some(axis)) => (FREE, self.constant((grid[axis] / cluster[axis]).into())),
            ("%cluster_nctaid", Some(axis)) => (FREE, self.constant(cluster[axis].into())),
            ("%cluster_nctarank", _) => (FREE, self.constant(wide * high * deep)),
            ("%is_explicit_cluster", _) => (FREE, self.constant(self.setting.is_clustered.into())),
            ("%gridid" | "%current_graph_exec", _) => (FREE, special::ZERO),
            ("%tid" | "%ctaid" | "%ntid" | "%nctaid", None) if name.ends_with(".w") => (FREE, special::ZERO),
            ("%warpid", _) => (SYSTEM, special::WARP),
            ("%nwarpid", _) => (FREE, self.constant(self.setting.target.room.warps.into())),
            ("%laneid", _) => (SYSTEM, self.by_lane(|lane| lane)),
            ("%lanemask_eq", _) => (FREE, self.by_lane(|lane| 1 << lane)),
            ("%lanemask_lt", _) => (FREE, self.by_lane(|lane| (1 << lane) - 1)),
            ("%lanemask_le", _) => (FREE, self.by_lane(|lane| (2 << lane) - 1)),
            ("%lanemask_gt", _) => (FREE, self.by_lane(|lane| (1 << LANES) - (2 << lane))),
            ("%lanemask_ge", _) => (FREE, self.by_lane(|lane| (1 << LANES) - (1 << lane))),
            ("%dynamic_smem_size" | "%total_smem_size" | "%aggr_smem_size", _) => {
                let bytes = self.shared_size(stem)?;
                (FREE, self.constant(bytes))
            }
            _ if let Some(offset) = reserved_offset(name) => {
                self.shared_start = 0;
                (FREE, self.constant(offset))
            }
            ("%envreg1", _) => (FREE, self.constant(self.setting.grid_barrier >> 32)),
            ("%envreg2", _) => (FREE, self.constant((self.setting.grid_barrier as u32).into())),
            _ if stem.starts_with("%envreg") => (FREE, special::ZERO),
            _ if stem.starts_with("%pm") => return Err(unsupported("a performance counter")),
            ("%smid" | "%nsmid", _) => {
                self.note("The kernel asks which SM it is on. It is told that there is only one.");
                (FREE, self.constant(u64::from(stem == "%nsmid")))
            }
            ("%clock" | "%clock64" | "%clock_hi" | "%globaltimer" | "%globaltimer_lo" | "%globaltimer_hi", _) => {
                self.note("The kernel reads a clock. It gets an estimate from a count of instructions, not the simulated time.");
                let slot = self.slot();
                let shift = if stem.ends_with("_hi") { 32 } else { 0 };
                self.push(Action::Clock, SYSTEM, &[], &[slot]).guard = None;
                return Ok(self.temporary(FREE, &[slot], each(move |time, _, _| time >> shift)));
            }
            _ => {
                return Err(Error::input(format!(
                    "`{}` is not declared, and is no supported special register",
                    excerpt(name, 60)
                )));
            }
        };
        Ok(self.temporary(class, &[slot], same()))
    }

    fn shared_size(&self, register: &str) -> Result<u64> {
        let (fixed, has_dynamic) = self.setting.static_shared_bytes;
        let dynamic = self.setting.dynamic_shared_bytes.or((!has_dynamic).then_some(0));
        let dynamic =
            u64::from(dynamic.ok_or_else(|| Error::input("it reads the size of shared memory; give --shared-bytes"))?);
        let total = (fixed + dynamic).next_multiple_of(if self.setting.target.architecture < 80 { 256 } else { 128 });
        Ok(match register {
            "%dynamic_smem_size" => dynamic,
            "%total_smem_size" => total,
            _ => SHARED_START + total,
        })
    }
}

fn reserved_offset(name: &str) -> Option<u64> {
    match name.strip_prefix("%reserved_smem_offset_")? {
        "begin" | "0" => Some(0),
        "1" => Some(SCRATCH_OFFSET),
        "end" | "cap" => Some(SHARED_START),
        _ => None,
    }
}
