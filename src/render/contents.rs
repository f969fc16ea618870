//! A trace's launches as a table, and what the host did between them.

use crate::{
    Result, Trace,
    base::text::{bytes, count, counted, excerpt, printable, table, words},
    trace::{Event, StreamOrder},
};

/// A captured program names its arrays anew for every launch.
const MOST_EVENTS: usize = 40;

fn describe_order(order: StreamOrder) -> String {
    let name = |stream: Option<u64>, otherwise: &str| stream.map_or(otherwise.into(), |own| format!("stream {own:#x}"));
    match order {
        StreamOrder::Record { stream, event } => format!("Event {event:#x} is recorded in stream {stream:#x}\n"),
        StreamOrder::Wait { stream, event } => format!("Event {event:#x} is awaited by {}\n", name(stream, "the host")),
        StreamOrder::Synchronize { stream } => format!("The host waits for {}\n", name(stream, "all streams")),
    }
}

/// Of the launches that `kernels` pick, or else of all.
pub(crate) fn describe_contents(trace: &Trace, kernels: &[String]) -> Result<String> {
    let heading = ["kernel", "name", "grid", "block", "registers", "shared", "warp instructions", "records"];
    let mut rows = vec![heading.map(String::from).to_vec()];
    let mut remarks = String::new();
    let all = || Ok((0..trace.launches().len()).collect());
    let chosen = if kernels.is_empty() { all() } else { trace.select(kernels) }?;
    for &index in &chosen {
        let kernel = trace.kernel(index)?;
        let launch = kernel.launch();
        let size = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
        let original = trace.repeats(index).map_or(String::new(), |original| format!(" (repeats {original})"));
        rows.push(vec![
            index.to_string(),
            excerpt(&launch.plain_name(), 60) + if launch.marks.warm_up { " (warm-up)" } else { "" } + &original,
            match launch.cluster_blocks() {
                1 => size(launch.grid),
                _ => format!("{} in clusters of {}", size(launch.grid), size(launch.cluster)),
            },
            size(launch.block),
            launch.registers.map_or("?".into(), |registers| registers.to_string()),
            launch.shared_bytes.map_or("?".into(), |shared| bytes(shared.into())),
            count(kernel.warp_instructions()),
            count(kernel.records()),
        ]);
        let failure = launch.failure.as_deref().map(printable);
        remarks.extend(failure.map(|cause| format!("Kernel {index} was not traced: {cause}\n")));
        remarks.extend(launch.is_dependent.then(|| format!("Kernel {index} is a dependent launch\n")));
        remarks.extend(launch.notes.iter().map(|note| format!("Note on kernel {index}: {}\n", printable(note))));
    }
    let stretches = Vec::from_iter(trace.events().split(|event| matches!(event, Event::Launch(_))));
    let (events, most) = match kernels.is_empty() {
        true => (Vec::from_iter(stretches.into_iter().flatten()), MOST_EVENTS),
        false => (chosen.iter().flat_map(|&index| stretches[index]).collect(), usize::MAX),
    };
    for event in events.iter().take(most) {
        remarks += &match event {
            Event::Launch(_) => continue,
            Event::HostCopy { address, bytes: length } => {
                format!("Host copy of {} to {address:#x}\n", bytes(*length))
            }
            Event::Allocation(named) => {
                format!("{}: {} at {:#x}\n", excerpt(&named.name, 60), bytes(named.bytes), named.address)
            }
            Event::Order(order) => describe_order(*order),
            Event::Transfer(own) => {
                format!("Transfer of {} in stream {}: {}\n", bytes(own.bytes), own.stream, words(own.kind))
            }
        };
    }
    if let Some(more @ 1..) = events.len().checked_sub(most) {
        remarks += &format!("And {} more; --kernel lists those just before a launch\n", count(more as u64));
    }
    let path = printable(&trace.path.to_string_lossy());
    let launches = counted(trace.launches().len() as u64, "kernel");
    let launches = match (0..trace.launches().len()).filter_map(|index| trace.repeats(index)).count() {
        0 => launches,
        repeats => format!("{launches} ({} stored as repeats)", count(repeats as u64)),
    };
    let (size, version) = (bytes(trace.file_bytes()), trace.version());
    Ok(format!("{path}: {launches}, {size} as .wtrace version {version}\n\n{}{remarks}", table(&rows, 2)))
}
