//! What rdmactl's processes send each other over a Unix socket: JSON, after its length.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MESSAGE_LIMIT: u32 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("it hung for {} s", .0.as_secs())]
    Hung(Duration),
    #[error("it hung up without an answer")]
    HungUp,
    #[error("it crashed with {0}")]
    Crashed(nix::sys::signal::Signal),
    #[error("{0}")]
    Failed(crate::model::Failure),
}

impl From<Unanswered> for crate::model::Failure {
    fn from(error: Unanswered) -> Self {
        Self::new(error.to_string())
    }
}

pub fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_be_bytes();
    stream.write_all(&[&length[..], &body].concat())
}

pub fn receive<T: DeserializeOwned>(mut stream: &UnixStream, limit: u32) -> io::Result<T> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    if length > limit {
        return Err(io::Error::other(format!("the message is longer than {limit} bytes")));
    }
    let mut body = Vec::new();
    stream.take(length.into()).read_to_end(&mut body)?;
    Ok(serde_json::from_slice(&body)?)
}

/// Sends a message and waits for its answer.
pub fn ask<T: DeserializeOwned>(
    stream: &UnixStream,
    message: &impl Serialize,
    timeout: Duration,
) -> Result<T, Unanswered> {
    let exchange = || {
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        send(stream, message)?;
        receive(stream, MESSAGE_LIMIT)
    };
    exchange().map_err(|error| match error.kind() {
        io::ErrorKind::WouldBlock => Unanswered::Hung(timeout),
        io::ErrorKind::UnexpectedEof => Unanswered::HungUp,
        _ => Unanswered::Failed(error.into()),
    })
}
