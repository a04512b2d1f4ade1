//! Asking the holder.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{CHANGING_TIME, READING_TIME, Request, SOCKET};
use super::{Held, Program, Refusal};
use crate::model::{Failure, While};
use crate::sys::{Host, messages};

pub const HOW_TO_START: &str = "run `rdmactl watch -f CONFIG` as root, and keep it running";

/// The flows that are held, by name. None when no holder runs.
pub fn list(host: &Host, counters: bool) -> Result<Option<BTreeMap<String, Held>>, Failure> {
    let answer = ask(host, &Request::List { counters }, READING_TIME)?;
    Ok(answer.transpose()?)
}

/// What the library or the device has against the program, if anything. No packet is affected.
pub fn dry_run(host: &Host, program: Program) -> Result<Option<Refusal>, Failure> {
    let answer = ask::<()>(host, &Request::Rehearse(program), READING_TIME)?;
    Ok(answer.and_then(Result::err))
}

pub fn set(host: &Host, flow: &str, program: Option<&Program>) -> Result<(), Failure> {
    let request = Request::Set { flow: flow.to_owned(), program: program.cloned() };
    match ask(host, &request, CHANGING_TIME)? {
        Some(answer) => Ok(answer?),
        None if program.is_none() => Ok(()),
        None => Err(Failure::new("no process holds direct rules").hint(HOW_TO_START)),
    }
}

fn ask<T: DeserializeOwned>(
    host: &Host,
    request: &Request,
    workers_time: Duration,
) -> Result<Option<Result<T, Refusal>>, Failure> {
    host.require_live()?;
    let stream = match UnixStream::connect(SOCKET) {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            return Ok(None);
        }
        stream => stream.cannot(format_args!("connect to {SOCKET}"))?,
    };
    messages::ask(&stream, request, workers_time + READING_TIME).cannot("ask the holder").map(Some)
}
