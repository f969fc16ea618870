//! Works out from streams and events what each launch has to wait for.

use std::collections::{BTreeMap, BTreeSet};

use super::host::Host;
use crate::trace::{Event, Launch, StreamOrder, Trace, Transfer, TransferKind};

const DEFAULT_STREAM: u64 = 0;

/// A launch, a transfer, or a point in a stream that takes no time. It comes after earlier nodes only.
pub(super) struct Node {
    pub after: Vec<usize>,
    /// Whether all that it waits for is the node before it in its stream.
    pub only_follows: bool,
    pub transfer: Option<Transfer>,
}

#[derive(Default)]
pub(super) struct Precedence {
    pub nodes: Vec<Node>,
    /// The node of each launch that ran.
    pub launched: Vec<usize>,
    /// The node that each event stands for, and the latest node of each stream.
    pub events: BTreeMap<u64, usize>,
    latest: BTreeMap<u64, usize>,
    /// The latest copy to the device and to the host. Each direction takes one at a time.
    copies: [Option<usize>; 2],
    /// What the host last waited for, and so all later work.
    host: Option<usize>,
    /// The streams that take turns with the default stream, and those of them with work that it has not waited for.
    blocking: BTreeSet<u64>,
    ahead_of_default: BTreeSet<u64>,
}

impl Precedence {
    fn new(launches: &[&Launch]) -> Self {
        let blocking = launches.iter().filter(|launch| !launch.is_stream_non_blocking);
        Self { blocking: blocking.filter_map(|launch| launch.stream).collect(), ..Self::default() }
    }

    fn add(&mut self, after: Vec<usize>, only_follows: bool) -> usize {
        self.nodes.push(Node { after, only_follows, transfer: None });
        self.nodes.len() - 1
    }

    fn enqueue(&mut self, stream: u64, awaited: Option<usize>) -> usize {
        let previous = self.latest.get(&stream).copied();
        let mut others = Vec::from_iter(self.host);
        if stream == DEFAULT_STREAM {
            others.extend(std::mem::take(&mut self.ahead_of_default).iter().filter_map(|own| self.latest.get(own)));
        } else if self.blocking.contains(&stream) {
            others.extend(self.latest.get(&DEFAULT_STREAM));
            self.ahead_of_default.insert(stream);
        }
        // The stream's previous node has waited for those that are older than it.
        others.retain(|&other| Some(other) > previous);
        others.extend(awaited);
        let only_follows = others.is_empty();
        let node = self.add(others.into_iter().chain(previous).collect(), only_follows);
        self.latest.insert(stream, node);
        node
    }

    fn host_waits(&mut self, awaited: impl IntoIterator<Item = usize>) {
        self.host = Some(self.add(awaited.into_iter().chain(self.host).collect(), false));
    }

    fn give_work(&mut self, stream: u64, is_non_blocking: bool, awaited: Option<usize>) -> usize {
        // A new stream can have the number of one that was destroyed.
        match is_non_blocking {
            true => self.blocking.remove(&stream),
            false => self.blocking.insert(stream),
        };
        self.enqueue(stream, awaited)
    }

    fn launch(&mut self, launch: &Launch) {
        self.give_work(launch.stream.unwrap_or(DEFAULT_STREAM), launch.is_stream_non_blocking, None);
    }

    fn transfer(&mut self, transfer: Transfer) {
        let direction = match transfer.kind {
            TransferKind::ToDevice | TransferKind::PageableToDevice => Some(0),
            TransferKind::ToHost | TransferKind::PageableToHost => Some(1),
            TransferKind::WithinDevice | TransferKind::Fill => None,
        };
        let earlier = direction.and_then(|direction| self.copies[direction]);
        let node = self.give_work(transfer.stream, transfer.is_stream_non_blocking, earlier);
        self.nodes[node].transfer = Some(transfer);
        direction.into_iter().for_each(|direction| self.copies[direction] = Some(node));
    }

    fn follow(&mut self, events: &[Event]) {
        for event in events {
            match *event {
                Event::Order(order) => self.order(order),
                Event::Transfer(transfer) => self.transfer(transfer),
                _ => {}
            }
        }
    }

    fn order(&mut self, order: StreamOrder) {
        match order {
            StreamOrder::Record { stream, event } => {
                let node = self.enqueue(stream, None);
                self.events.insert(event, node);
            }
            StreamOrder::Wait { stream: Some(stream), event } => {
                self.enqueue(stream, self.events.get(&event).copied());
            }
            StreamOrder::Wait { stream: None, event } => self.host_waits(self.events.get(&event).copied()),
            StreamOrder::Synchronize { stream: Some(stream) } => {
                let node = self.enqueue(stream, None);
                self.host_waits([node]);
            }
            StreamOrder::Synchronize { stream: None } => {
                let all = std::mem::take(&mut self.latest);
                self.host_waits(all.into_values());
            }
        }
    }
}

/// A launch that `ran` out of turn waits for everything before it.
pub(super) fn precedence(trace: &Trace, ran: impl Iterator<Item = usize>) -> Precedence {
    let (host, launches) = (Host::new(trace), Vec::from_iter(trace.launches()));
    let (mut precedence, mut next) = (Precedence::new(&launches), 0);
    for index in ran {
        if index < next {
            precedence.order(StreamOrder::Synchronize { stream: None });
            precedence.launch(launches[index]);
        }
        while next <= index {
            precedence.follow(host.events_before(next));
            precedence.launch(launches[next]);
            next += 1;
        }
        precedence.launched.push(precedence.nodes.len() - 1);
    }
    precedence.follow(host.events_before(next));
    precedence
}
