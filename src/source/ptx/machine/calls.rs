//! Calls and returns. A function's registers have fixed slots, so one that may be entered again has them put aside.

use super::{
    Machine,
    paths::{Path, Warp},
};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{
        code::{Action, Call, Field, special},
        rows::Row,
    },
    trace::LANES,
};

const MAX_DEPTH: usize = 1024;

impl Machine<'_, '_, '_> {
    /// Copies fields from one frame of each lane's stack to another.
    fn copy_fields(&mut self, warp: &Warp, mask: u32, from: (&Row, &[Field]), to: (&Row, &[Field])) {
        for lane in ones(mask) {
            let stack = (warp.number * LANES + lane) as u64 * self.program.stack_bytes;
            for (source, target) in from.1.iter().zip(to.1) {
                let start = (stack + from.0[lane] + source.offset) as usize;
                let bytes = source.bytes.min(target.bytes) as usize;
                self.block.local.copy_within(start..start + bytes, (stack + to.0[lane] + target.offset) as usize);
            }
        }
    }

    pub(super) fn call(&mut self, warp: &mut Warp, path: &mut Path, at: u32, call: &Call) -> Result<()> {
        let program = self.program;
        let mask = path.mask;
        let depth = path.calls.len();
        let op = &program.ops[at as usize];
        let caller = &program.functions[call.caller];
        let first = mask.trailing_zeros() as usize;
        let Some(callee) =
            program.functions[1..].iter().find(|function| function.address == warp.row(op.reads[0])[first])
        else {
            return Err(self.stopped(op, warp, mask, "calls through a pointer that is no function of this file"));
        };
        let outer = *warp.row(special::FRAME);
        let inner = Row::from_fn(|lane| outer[lane] + caller.frame_bytes);
        if depth == MAX_DEPTH || inner[first] + callee.frame_bytes > program.stack_bytes {
            return Err(self.stopped(
                op,
                warp,
                mask,
                &format!("overflows its stack, {depth} calls deep; recurse less"),
            ));
        }
        self.copy_fields(warp, mask, (&outer, &call.arguments), (&inner, &callee.parameters));
        warp.saved.resize_with(warp.saved.len().max(depth + 1), Vec::new);
        let saved = &mut warp.saved[depth];
        saved.resize(saved.len().max(caller.saved.len()), Row::default());
        saved.iter_mut().zip(&caller.saved).for_each(|(row, &slot)| row.assign(mask, &warp.registers[slot as usize]));
        warp.registers[special::FRAME as usize].assign(mask, &inner);
        path.calls.push(at);
        path.next = callee.entry;
        Ok(())
    }

    pub(super) fn return_to_caller(&mut self, warp: &mut Warp, path: &mut Path, at: u32) {
        let (program, mask) = (self.program, path.mask);
        let Some((site, Action::Call(call))) = path.calls.pop().map(|site| (site, &program.ops[site as usize].action))
        else {
            unreachable!("only a called function returns");
        };
        let caller = &program.functions[call.caller];
        let callee = &program.functions[program.functions.partition_point(|function| function.entry <= at) - 1];
        let inner = *warp.row(special::FRAME);
        let outer = Row::from_fn(|lane| inner[lane].wrapping_sub(caller.frame_bytes));
        self.copy_fields(warp, mask, (&inner, &callee.results), (&outer, &call.results));
        for (row, &slot) in warp.saved[path.calls.len()].iter().zip(&caller.saved) {
            warp.registers[slot as usize].assign(mask, row);
        }
        warp.registers[special::FRAME as usize].assign(mask, &outer);
        path.next = site + 1;
    }
}
