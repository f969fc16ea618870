//! What a running program asks of the simulated GPU, over the Unix socket that `WARPSIM_SOCKET` names.
//!
//! A request is a line such as `4 {"write":{"address":4096}}`: the size of its data, and the call as JSON. The data
//! follows. The reply is a line such as `0 11`, with one of CUDA's error codes and the size of its own data. Unless a
//! call says otherwise, that data is lines of a name, a space and a value, as in `kernel 3`. After an error it is empty.
//!
//! Every call has had its whole effect when the reply comes. Streams and events only decide the simulated times. The
//! program numbers them itself, and stream 0 is the legacy default stream.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, Read, Write},
    path::PathBuf,
};

use serde::Deserialize;

use crate::{
    record::tensor_map::Description,
    source::ptx::{memory::zeros, texture::Texture},
    trace::TransferKind,
};

const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Call {
    /// Answers with the GPU's properties.
    Device {},
    /// The data is fat binaries or PTX texts of these `sizes`, which are linked into one module. Its `managed`
    /// variables lie at the given addresses, which are mapped already. Answers with `module`.
    Load {
        sizes: Vec<usize>,
        #[serde(default)]
        managed: BTreeMap<String, u64>,
        /// The one to try first.
        ptxas: Option<PathBuf>,
    },
    /// Answers with `kernel`, its resources, and a line `parameter OFFSET BYTES` for each parameter.
    Kernel {
        module: usize,
        name: String,
    },
    /// Answers with the `address` and `bytes` of a global or constant variable.
    Variable {
        module: usize,
        name: String,
    },
    /// Answers with `address`, which means nothing to the program's own code.
    Allocate {
        bytes: u64,
        name: Option<String>,
    },
    /// Lets kernels use memory of the program's. `file` holds those bytes at `offset`, which by default equals their
    /// address.
    Map {
        address: u64,
        bytes: u64,
        file: PathBuf,
        offset: Option<u64>,
    },
    /// Ends an allocation or a mapping.
    Free {
        address: u64,
    },
    /// Stores the data.
    Write {
        address: u64,
    },
    /// Answers with the bytes themselves.
    Read {
        address: u64,
        bytes: u64,
    },
    Copy {
        to: u64,
        from: u64,
        bytes: u64,
    },
    /// Repeats the data over so many bytes.
    Fill {
        address: u64,
        bytes: u64,
    },
    /// Gives a stream the time that a copy or a fill takes. The four calls above take none. `address` is the destination.
    Transfer {
        stream: u64,
        kind: TransferKind,
        address: u64,
        bytes: u64,
    },
    /// The data is the kernel's parameters. Answers with a line `written ADDRESS` for each allocation that it wrote to,
    /// and with `output`, the number of bytes that are waiting to be printed. A kernel that fails on the GPU is no
    /// error of this call: its code is the value of `failure`.
    Launch(LaunchCall),
    /// Answers with the text itself that kernels have printed since the last such call.
    Output {},
    /// Answers with the `blocks` that fit an SM, and the `clusters` of `cluster_blocks` that fit the GPU.
    Occupancy {
        kernel: usize,
        threads: u32,
        shared_bytes: u32,
        cluster_blocks: Option<u32>,
    },
    /// Sets how much kernels can take with `malloc`.
    Heap {
        bytes: u64,
    },
    /// Announces a new stream.
    Stream {
        stream: u64,
        non_blocking: bool,
    },
    Record {
        stream: u64,
        event: u64,
    },
    /// Without a stream, the host waits.
    Wait {
        stream: Option<u64>,
        event: u64,
    },
    /// Without a stream, the host waits for all.
    Synchronize {
        stream: Option<u64>,
    },
    /// Answers with the `microseconds` between two recorded events.
    Elapsed {
        start: u64,
        end: u64,
    },
    /// Answers with the `handle` of a texture or a surface.
    Texture(Texture),
    /// Answers with the 128 bytes themselves.
    TensorMap(Description),
    /// Tells the user of something that the program needs and warpsim lacks, in a whole sentence without its full stop.
    Lacking {
        message: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LaunchCall {
    pub kernel: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub shared_bytes: u32,
    pub stream: u64,
    #[serde(default)]
    pub cooperative: bool,
    #[serde(default)]
    pub dependent: bool,
}

/// CUDA's error codes. The runtime and the driver agree on these.
#[derive(Clone, Copy)]
pub(super) enum Code {
    InvalidValue = 1,
    OutOfMemory = 2,
    InvalidConfiguration = 9,
    NoKernelImage = 209,
    InvalidHandle = 400,
    NotFound = 500,
    IllegalAddress = 700,
    OutOfResources = 701,
    Assertion = 710,
    MisalignedAddress = 716,
    LaunchFailure = 719,
    CooperativeLaunchTooLarge = 720,
    InvalidClusterSize = 912,
}

pub(super) type Reply = Result<Vec<u8>, Code>;
/// A reply of lines.
pub(super) type Fields = Result<String, Code>;

/// Returns `None` when the program has closed the socket.
pub(super) fn receive(socket: &mut impl BufRead) -> io::Result<Option<(Call, Vec<u8>)>> {
    let mut line = String::new();
    socket.take(MAX_LINE_BYTES).read_line(&mut line)?;
    let Some((bytes, call)) = line.split_once(' ').filter(|_| line.ends_with('\n')) else { return Ok(None) };
    let mut data = zeros(bytes.parse().map_err(io::Error::other)?).map_err(io::Error::other)?;
    socket.read_exact(&mut data)?;
    Ok(Some((serde_json::from_str(call).map_err(io::Error::other)?, data)))
}

pub(super) fn send(mut socket: impl Write, reply: Reply) -> io::Result<()> {
    let (code, data) = reply.map_or_else(|code| (code as u32, Vec::new()), |data| (0, data));
    socket.write_all(format!("{code} {}\n", data.len()).as_bytes())?;
    socket.write_all(&data)
}
