//! Makes a program follow a kernel's [`Edit`]s.

use super::{
    banks::Wavefronts,
    program::{Action, Op, Program},
};
use crate::{
    base::bits::is_prefix,
    model::types::WORD_BYTES,
    trace::{Arrangement, Class, Edit, Kernel, LANES, OperandKind, Step},
};

/// What it takes to combine a warp's update with others: a few shuffles, or an atomic in shared memory.
const COMBINING_PASSES: u32 = 4;

/// A form of which only some executions remain.
#[derive(Clone, Copy)]
pub(super) struct Thinning {
    /// Their share of 2^32.
    kept: u32,
    /// The op that takes the place of the others.
    stand_in: u32,
}

impl Thinning {
    /// Steps of the golden ratio spread the kept ones evenly, whatever the length of a loop.
    pub(super) fn choose(self, form: usize, phase: &mut u32) -> usize {
        *phase = phase.wrapping_add(0x9e37_79b9);
        if *phase < self.kept { form } else { self.stand_in as usize }
    }
}

impl<'a> Program<'a> {
    pub(super) fn apply_edits(&mut self, kernel: &'a Kernel) {
        for (number, form) in kernel.tables.forms.iter().enumerate() {
            let Some(Some(edit)) = kernel.edits.get(form.instruction as usize) else { continue };
            let mut steps = kernel.tables.step_lists[form.step_list as usize].clone();
            match *edit {
                _ if !matches!(form.operand, OperandKind::None | OperandKind::Lanes | OperandKind::Copy) => {}
                Edit::Rearrange(ref arrangement) => self.ops[number].rearrange(arrangement),
                Edit::AvoidConflicts => {
                    self.ops[number].pass_banks(|own| Wavefronts { taken: own.ideal + own.repeats, ..own })
                }
                Edit::CombineLanes => {
                    self.ops[number].pass_banks(|own| Wavefronts { taken: own.taken - own.repeats, repeats: 0, ..own })
                }
                Edit::Keep(share) => self.thin(number, share, &steps, Action::Omitted),
                Edit::CombineAndKeep(share) => {
                    self.ops[number].rearrange(&Arrangement::Distinct);
                    steps.last_mut().into_iter().for_each(|step| step.add(Class::Shuffle, COMBINING_PASSES, 0));
                    self.thin(number, share, &steps, Action::Omitted);
                }
                Edit::Remove | Edit::Shuffle => {
                    steps.iter_mut().for_each(|step| step.scale_all(0.0));
                    if *edit == Edit::Shuffle {
                        steps.resize(steps.len().max(1), Step::default());
                        let step = &mut steps[0];
                        [Class::Shuffle, Class::Float].into_iter().for_each(|class| step.add(class, 1, Step::LINK));
                    }
                    self.thin(number, 0.0, &steps, Action::Omitted);
                }
                Edit::FillWarps => self.fill_warps(number, steps),
            }
        }
    }

    fn fill_warps(&mut self, form: usize, mut steps: Vec<Step>) {
        let Op { action, ref lanes, .. } = self.ops[form];
        let Some(mask) = lanes.as_ref().map(|lanes| lanes.mask).filter(|&mask| !is_prefix(mask)) else { return };
        let action = match action {
            Action::Shared(_) | Action::Constant | Action::Branch { .. } => Action::Omitted,
            // Fuller warps would move the same sectors.
            Action::Global(_) | Action::Local(_) => action,
            _ => return,
        };
        steps.iter_mut().for_each(|step| step.scale_all(0.0));
        self.thin(form, f64::from(mask.count_ones()) / LANES as f64, &steps, action);
    }

    /// All but a `share` of a form's executions become `steps` and `action`.
    fn thin(&mut self, form: usize, share: f64, steps: &[Step], action: Action) {
        if self.ops[form].operand != OperandKind::Copy {
            let stand_in = Op { steps: self.add_steps(steps, false), action, ..self.ops[form].clone() };
            let kept = (share * f64::from(u32::MAX)) as u32;
            self.ops[form].thinning = Some(Thinning { kept, stand_in: self.ops.len() as u32 });
            self.ops.push(stand_in);
        }
    }
}

impl<'a> Op<'a> {
    fn rearrange(&mut self, arrangement: &'a Arrangement) {
        (self.arrangement, self.shape) = (Some(arrangement), None);
    }

    /// Lanes that differ from record to record are taken to be a whole warp's.
    fn pass_banks(&mut self, change: impl Fn(Wavefronts) -> Wavefronts) {
        if let Action::Shared(known) = &mut self.action {
            let ideal = u32::from(self.instruction.width).div_ceil(WORD_BYTES);
            *known = Some(known.map_or(Wavefronts { taken: ideal, ideal, repeats: 0 }, change));
        }
    }
}
