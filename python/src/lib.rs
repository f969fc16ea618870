//! Runs warpsim's command for Python, without the GIL and with an eye on Ctrl-C.

use std::{
    cell::{Cell, RefCell},
    ffi::OsString,
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use pyo3::{create_exception, exceptions::PyException, prelude::*, pybacked::PyBackedBytes};
use warpsim::cli::host::{self, AddressArray, Interruption, Threads};

/// As in the command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Looking for signals takes the GIL, so it is not done more often than this.
const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

create_exception!(warpsim, Error, PyException, "Something went wrong. The message is the command's.");
create_exception!(warpsim, InputError, Error, "The input is at fault, and not the machine.");

fn interruptibly<T: Send>(py: Python, work: impl FnOnce(Interruption) -> warpsim::Result<T> + Send) -> PyResult<T> {
    py.detach(|| {
        let (raised, looked) = (Rc::new(RefCell::new(None)), Cell::new(Instant::now()));
        let seen = raised.clone();
        let done = work(Rc::new(move || {
            if seen.borrow().is_none() && looked.get().elapsed() > SIGNAL_PERIOD {
                seen.replace(Python::attach(|py| py.check_signals()).err());
                looked.set(Instant::now());
            }
            seen.borrow().is_some()
        }));
        raised.take().map_or(Ok(()), Err)?;
        done.map_err(|error| match error.is_bad_input() {
            true => InputError::new_err(error.to_string()),
            false => Error::new_err(error.to_string()),
        })
    })
}

#[pyfunction]
fn call(py: Python, arguments: Vec<OsString>) -> PyResult<(String, Option<String>, Vec<String>)> {
    let printed = interruptibly(py, |interruption| host::call(arguments, interruption))?;
    Ok((printed.text, printed.json, printed.warnings))
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| host::main(arguments))
}

#[pyfunction]
fn write_arrays(
    py: Python,
    path: PathBuf,
    launch: (String, u64, String, Option<u32>, Option<String>),
    arrays: Vec<(String, String, String, u64, PyBackedBytes)>,
) -> PyResult<()> {
    let (kernel, count, block, registers, shared_bytes) = &launch;
    let threads =
        Threads { kernel, count: *count, block, registers: *registers, shared_bytes: shared_bytes.as_deref() };
    let arrays: Vec<_> = arrays
        .iter()
        .map(|(name, operation, space, width, addresses)| AddressArray {
            name,
            operation,
            space,
            width: *width,
            addresses,
        })
        .collect();
    interruptibly(py, |interruption| host::write_arrays(&path, threads, &arrays, interruption))
}

#[pymodule]
mod _native {
    use super::*;
    #[pymodule_export]
    use super::{Error, InputError, call, main, write_arrays};

    #[pymodule_init]
    fn start(module: &Bound<PyModule>) -> PyResult<()> {
        let path = module.py().import("sys")?.getattr("path")?;
        host::look_for_wheels_in(path.try_iter()?.filter_map(|folder| folder.ok()?.extract().ok()).collect());
        Ok(())
    }
}
