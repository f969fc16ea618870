//! The keys of what happens between launches.

use crate::config::key::keys;

keys! {
    LaunchConfig {
        /// The time from a kernel's end to the start of one that was waiting for it, when the host is far ahead.
        gap_microseconds: f64 = 1.0, "µs" in 0..=1e6;
    }

    HostConfig {
        /// How fast a large copy to or from the host's pinned memory goes, in each direction.
        gigabytes_per_second: f64 = 12, "GB/s" in 0.001..=1e6;
        /// The same for ordinary memory, which the host's processor has to copy once more.
        pageable_gigabytes_per_second: f64 = 10, "GB/s" in 0.001..=1e6;
        /// How long a copy to or from the host takes beyond the time of its bytes.
        copy_microseconds: f64 = 2, "µs" in 0..=1e6;
    }
}
