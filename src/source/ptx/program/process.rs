//! Starts the program, and takes the calls of each of its processes in turn until it ends.

use std::{
    io::{self, BufReader},
    os::unix::net::{UnixListener, UnixStream},
    path::Path,
    process::{Child, Command, ExitStatus},
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::{
    protocol,
    server::{Clock, Server},
};
use crate::{Error, Result};

/// How often to look whether the program has ended.
const POLLING: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// Returns its status, and how many processes used the GPU.
pub(super) fn serve(
    command: &mut Command,
    folder: &Path,
    server: &mut Server,
    clock: Clock,
) -> Result<(ExitStatus, usize)> {
    let socket = folder.join("socket");
    let listener = UnixListener::bind(&socket).map_err(|cause| Error::writing(&socket, cause))?;
    let spawned = command.env("WARPSIM_SOCKET", &socket).spawn();
    let mut child =
        spawned.map_err(|cause| Error::input(format!("cannot run {}: {cause}", command.get_program().display())))?;
    take_calls(&mut child, &listener, server, clock).inspect_err(|_| _ = child.kill().and_then(|()| child.wait()))
}

fn take_calls(
    child: &mut Child,
    listener: &UnixListener,
    server: &mut Server,
    clock: Clock,
) -> Result<(ExitStatus, usize)> {
    let lost = |cause: io::Error| Error::input(format!("cannot follow the program: {cause}"));
    let (mut connections, mut processes) = (Vec::<(usize, BufReader<UnixStream>)>::new(), 0);
    loop {
        if !(server.setting.progress)(0, 0) {
            return Err(Error::interrupted());
        }
        let sockets = connections.iter().map(|(_, socket)| PollFd::new(socket.get_ref(), PollFlags::IN));
        let mut polled = Vec::from_iter(sockets.chain([PollFd::new(listener, PollFlags::IN)]));
        // A signal ends the wait early, with nothing to read.
        _ = poll(&mut polled, Some(&POLLING));
        let ready = Vec::from_iter((0..polled.len()).filter(|&position| !polled[position].revents().is_empty()));
        if ready.is_empty()
            && let Some(status) = child.try_wait().map_err(lost)?
        {
            return Ok((status, processes));
        }
        for position in ready.into_iter().rev() {
            let Some((process, socket)) = connections.get_mut(position) else {
                connections.push((processes, BufReader::new(listener.accept().map_err(lost)?.0)));
                processes += 1;
                continue;
            };
            let is_open = match protocol::receive(socket) {
                Ok(Some((call, data))) => {
                    protocol::send(socket.get_ref(), server.answer(*process, call, data, clock)?).is_ok()
                }
                Err(cause) if cause.kind() == io::ErrorKind::Other => return Err(lost(cause)),
                Ok(None) | Err(_) => false,
            };
            if !is_open {
                server.end_process(connections.remove(position).0);
            }
        }
    }
}
