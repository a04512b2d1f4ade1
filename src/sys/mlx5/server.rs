//! The holder's socket. Anyone may read; only root may change.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::socket::{self, Shutdown, sockopt};

use super::Refusal;
use super::holder::Flows;
use super::protocol::{FOLDER, Request, SOCKET};
use crate::model::{Failure, While};
use crate::sys::messages::{self, MESSAGE_LIMIT};

const LOCK: &str = "/run/rdmactl/holder.lock";
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// What users other than root may cost: connections at a time, and bytes in a request.
const READERS_LIMIT: usize = 16;
const READERS_REQUEST_LIMIT: u32 = 4096;

/// Serves the socket until it is dropped, which also removes every direct rule.
pub struct Holder {
    listener: Arc<UnixListener>,
    acceptor: Option<JoinHandle<()>>,
    flows: Arc<Flows>,
    _lock: File,
}

/// Fails if another process is the holder already.
pub fn start() -> Result<Holder, Failure> {
    let lock = take_lock()?;
    let listen = || {
        let _ = fs::remove_file(SOCKET);
        let listener = UnixListener::bind(SOCKET)?;
        fs::set_permissions(SOCKET, Permissions::from_mode(0o666)).map(|()| Arc::new(listener))
    };
    let listener = listen().cannot(format_args!("listen on {SOCKET}"))?;
    let flows = Arc::new(Flows::default());

    // A thread inherits this mask, and so leaves signals to the caller's threads.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let acceptor = thread::Builder::new().name("holder".into()).spawn({
        let (listener, flows) = (listener.clone(), flows.clone());
        move || accept(&listener, &flows)
    });
    mask.thread_set_mask()?;
    Ok(Holder { listener, acceptor: Some(acceptor.cannot("start a thread")?), flows, _lock: lock })
}

fn take_lock() -> Result<File, Failure> {
    let open = || {
        if DirBuilder::new().mode(0o755).create(FOLDER).is_ok() {
            fs::set_permissions(FOLDER, Permissions::from_mode(0o755))?;
        }
        OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(LOCK)
    };
    let file = open().cannot(format_args!("open {LOCK}"))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(fs::TryLockError::Error(error)) => Err(error).cannot(format_args!("lock {LOCK}")),
        Err(fs::TryLockError::WouldBlock) => {
            Err(Failure::new("another `rdmactl watch` is running on this host")
                .hint("stop it, or add this config to the one that it watches"))
        }
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        let _ = fs::remove_file(SOCKET);
        if socket::shutdown(self.listener.as_raw_fd(), Shutdown::Both).is_ok() {
            let _ = self.acceptor.take().map(JoinHandle::join);
        }
        self.flows.clear();
    }
}

fn accept(listener: &UnixListener, flows: &Arc<Flows>) {
    let readers = Arc::new(());
    for connection in listener.incoming() {
        let stream = match connection {
            Ok(stream) => stream,
            // The listener was shut down.
            Err(error) if error.raw_os_error() == Some(Errno::EINVAL as i32) => return,
            Err(_) => {
                thread::sleep(Duration::from_millis(100));
                continue;
            }
        };
        let peer = socket::getsockopt(&stream, sockopt::PeerCredentials);
        let is_root = peer.is_ok_and(|peer| peer.uid() == 0);
        if !is_root && Arc::strong_count(&readers) > READERS_LIMIT {
            continue;
        }
        let (flows, reader) = (flows.clone(), (!is_root).then(|| readers.clone()));
        let _ = thread::Builder::new().spawn(move || {
            let _ = answer(&stream, is_root, &flows);
            drop(reader);
        });
    }
}

fn answer(stream: &UnixStream, is_root: bool, flows: &Flows) -> io::Result<()> {
    stream.set_read_timeout(Some(CLIENT_PATIENCE))?;
    stream.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let refuse = |failure| messages::send(stream, &Err::<(), _>(Refusal::Device(failure)));
    match messages::receive(stream, if is_root { MESSAGE_LIMIT } else { READERS_REQUEST_LIMIT }) {
        Ok(Request::List { counters }) => {
            messages::send(stream, &Ok::<_, Refusal>(flows.list(counters)))
        }
        _ if !is_root => refuse(Failure::new("only root may change direct rules")),
        Ok(Request::Rehearse(program)) => messages::send(stream, &Flows::dry_run(program)),
        Ok(Request::Set { flow, program }) => messages::send(stream, &flows.set(flow, program)),
        Err(error) => refuse(
            Failure::new(format!("the holder did not understand the request: {error}"))
                .hint("if rdmactl was upgraded, restart `rdmactl watch`"),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer_to(request: &Request, is_root: bool) -> serde_json::Value {
        let (client, server) = UnixStream::pair().unwrap();
        messages::send(&client, request).unwrap();
        answer(&server, is_root, &Flows::default()).unwrap();
        messages::receive(&client, MESSAGE_LIMIT).unwrap()
    }

    #[test]
    fn anyone_may_list_and_only_root_may_change() {
        let removal = Request::Set { flow: "guard".into(), program: None };
        assert_eq!(answer_to(&Request::List { counters: true }, false).to_string(), r#"{"Ok":{}}"#);
        assert_eq!(answer_to(&removal, true).to_string(), r#"{"Ok":null}"#);
        assert!(answer_to(&removal, false).to_string().contains("only root may change"));
    }
}
