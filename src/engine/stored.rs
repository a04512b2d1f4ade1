//! What the engine needs of the type that holds every kind's operations.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::{Failure, Key, Object, Operation, ResourceId};

/// Reading a journal needs only this much.
pub trait Stored: Clone + PartialEq + Serialize + DeserializeOwned {
    /// An operation of journal format 1, as those of today that do the same.
    fn upgrade(operation: Value) -> Vec<Value>;
}

pub trait Undoable<Host>: Operation<Host> + Stored {
    /// For each key, the operations that would put back the values that it has now. An interface
    /// or a device that is not there has none.
    fn record(host: &Host, keys: &[Key]) -> Result<Vec<Vec<Self>>, Failure>;

    /// Takes in the operation that follows it, if both can run as one.
    fn absorb(&mut self, next: &Self) -> bool;

    /// The interface or device that has this name now.
    fn identify(host: &Host, resource: &ResourceId) -> Result<Option<Object>, Failure>;

    /// All interfaces and devices of our namespace, and of those that these objects are in.
    fn all_objects(host: &Host, beside: &[Object]) -> Result<Vec<Object>, Failure>;
}
