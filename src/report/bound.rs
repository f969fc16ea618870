//! What keeps a launch from being faster.

use std::fmt;

use serde::Serialize;

/// With a unit busier than this, more requests in flight would only queue.
pub(crate) const SATURATED: f64 = 0.6;

/// What a launch's time mostly goes to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Bottleneck {
    /// DRAM's bandwidth.
    Dram,
    /// The bandwidth of L2, or of the way to it.
    L2,
    /// L1's bandwidth.
    L1,
    /// The banks of shared memory.
    SharedMemory,
    /// Instruction issue, an arithmetic pipe or the tensor cores.
    Arithmetic,
    /// Waiting, while no unit is busy.
    Latency,
    /// The fixed cost of starting and ending a kernel.
    #[default]
    Launch,
}

/// What bounds a launch, and how near it is to that bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bound {
    /// The bottleneck.
    pub by: Bottleneck,
    /// Its use, from 0 to 1. For latency, that of the busiest unit.
    pub share: f64,
    /// The use of every unit.
    #[serde(flatten)]
    pub uses: Uses,
}

/// For what share of a launch's running time, which leaves out its fixed cost, each unit works. The units of an SM count only where there was a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Uses {
    /// DRAM, of the bandwidth that it can sustain.
    pub dram: f64,
    /// The busier of L2's slices and the SMs' links to them.
    pub l2: f64,
    /// L1.
    pub l1: f64,
    /// Shared memory.
    pub shared_memory: f64,
    /// The schedulers' issue ports.
    pub issue: f64,
    /// The busiest arithmetic pipe.
    pub arithmetic: f64,
    /// The pipe for single and half precision.
    pub fp32: f64,
    /// The pipe for double precision.
    pub fp64: f64,
    /// The tensor cores.
    pub tensor: f64,
    /// The share of the launch's `microseconds` that is fixed cost.
    pub launch: f64,
}

/// A unit, and its use.
#[derive(Clone, Copy)]
pub(crate) struct Busy {
    pub name: &'static str,
    pub bottleneck: Bottleneck,
    pub share: f64,
}

impl Uses {
    /// L1 and shared memory take turns at the same banks, so their uses add up, under the name of the greater.
    fn banks(&self) -> Busy {
        let (name, bottleneck) = match self.l1 >= self.shared_memory {
            true => ("L1", Bottleneck::L1),
            false => ("shared memory", Bottleneck::SharedMemory),
        };
        Busy { name, bottleneck, share: (self.l1 + self.shared_memory).min(1.0) }
    }

    pub(crate) fn busiest_in_sm(&self) -> Busy {
        let computing = [
            ("instruction issue", self.issue),
            ("FP64", self.fp64),
            ("arithmetic", self.arithmetic),
            ("tensor cores", self.tensor),
        ];
        let computing = computing.map(|(name, share)| Busy { name, bottleneck: Bottleneck::Arithmetic, share });
        computing.into_iter().fold(self.banks(), Busy::or_busier)
    }

    pub(crate) fn busiest(&self) -> Busy {
        let dram = Busy { name: "DRAM", bottleneck: Bottleneck::Dram, share: self.dram };
        let l2 = Busy { name: "L2", bottleneck: Bottleneck::L2, share: self.l2 };
        dram.or_busier(l2).or_busier(self.busiest_in_sm())
    }

    /// Each comes with its weight.
    pub(super) fn mean(all: impl Iterator<Item = (Self, f64)> + Clone) -> Self {
        let weight = all.clone().map(|(_, weight)| weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let mean = |unit: fn(Self) -> f64| all.clone().map(|(uses, own)| unit(uses) * own).sum::<f64>() / weight;
        Self {
            dram: mean(|uses| uses.dram),
            l2: mean(|uses| uses.l2),
            l1: mean(|uses| uses.l1),
            shared_memory: mean(|uses| uses.shared_memory),
            issue: mean(|uses| uses.issue),
            arithmetic: mean(|uses| uses.arithmetic),
            fp32: mean(|uses| uses.fp32),
            fp64: mean(|uses| uses.fp64),
            tensor: mean(|uses| uses.tensor),
            launch: mean(|uses| uses.launch),
        }
    }
}

impl Busy {
    fn or_busier(self, other: Self) -> Self {
        if other.share > self.share { other } else { self }
    }
}

impl Bound {
    pub(crate) fn of(uses: Uses) -> Self {
        let by = match uses.busiest() {
            _ if uses.launch > 0.5 => Bottleneck::Launch,
            busiest if busiest.share >= SATURATED => busiest.bottleneck,
            _ => Bottleneck::Latency,
        };
        Self::with(by, uses)
    }

    pub(super) fn with(by: Bottleneck, uses: Uses) -> Self {
        Self { by, share: if by == Bottleneck::Launch { uses.launch } else { uses.busiest().share }, uses }
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Dram => "DRAM",
            Self::L2 => "L2",
            Self::L1 => "L1",
            Self::SharedMemory => "shared memory",
            Self::Arithmetic => "arithmetic",
            Self::Latency => "latency",
            Self::Launch => "launch",
        })
    }
}

/// As in `DRAM 85%`, `arithmetic (tensor cores 91%)` or `latency (L2 30%)`.
impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (by, unit, share) = (self.by.to_string(), self.uses.busiest().name, 100.0 * self.share);
        match self.by == Bottleneck::Launch || by == unit {
            true => write!(f, "{by} {share:.0}%"),
            false => write!(f, "{by} ({unit} {share:.0}%)"),
        }
    }
}
