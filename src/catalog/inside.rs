//! Any operation, in a named network namespace.

use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Operation;
use crate::model::{
    self, Effect, Failure, Item, Lifetime, Moves, NamespaceName, ResourceId, Verification,
};
use crate::resources::devices::Move;
use crate::sys::{Host, namespaces};

/// It leaves no ownership record, so `--prune` never reaches into a namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inside {
    pub namespace: NamespaceName,
    pub operation: Box<Operation>,
}

impl Operation {
    pub fn inside(self, namespace: &NamespaceName) -> Self {
        Inside { namespace: namespace.clone(), operation: self.into() }.into()
    }
}

/// A device may have left its namespace, or that may have lost its name. A move back then moves
/// nothing, and the device may still be in use wherever it is.
pub fn limit_moves_back<'a>(
    host: &Host,
    operations: impl Iterator<Item = &'a mut Operation>,
) -> Result<(), Failure> {
    let mut moved = BTreeSet::new();
    for operation in operations {
        match operation {
            Operation::Move(own) => _ = moved.insert(own.address.clone()),
            Operation::Inside(Inside { namespace, operation }) => {
                if let Operation::Move(own) = &mut **operation
                    && moved.insert(own.address.clone())
                {
                    let found =
                        namespaces::enter(host, namespace, |host| Ok(own.of_what_is_here(host)))?;
                    *own =
                        found.unwrap_or(Move { device: false, interfaces: false, ..own.clone() });
                }
            }
            _ => {}
        }
    }
    Ok(())
}

impl Display for Inside {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_leaving = matches!(*self.operation, Operation::Move(_));
        let place = if is_leaving { "from" } else { "in" };
        write!(formatter, "{} {place} the namespace {}", self.operation, self.namespace)
    }
}

impl model::Operation<Host> for Inside {
    /// Nothing is left to do in one that has ended.
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        Ok(namespaces::enter(host, &self.namespace, |host| self.operation.verify(host))?
            .unwrap_or(Verification::Reached))
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        let ran = namespaces::enter(host, &self.namespace, |host| self.operation.run(host))?;
        ran.ok_or_else(|| Failure::new("the namespace no longer exists"))
    }

    fn lifetime(&self) -> Lifetime {
        self.operation.lifetime()
    }

    fn settle_time(&self) -> Duration {
        self.operation.settle_time()
    }

    /// Those on the caller's namespace. The guard plays the others where they happen.
    fn effects(&self) -> Vec<Effect> {
        match &*self.operation {
            Operation::Move(own @ Move { to: None, .. }) => {
                own.kinds().map(|kind| Effect::Return(kind, own.address.clone())).collect()
            }
            _ => Vec::new(),
        }
    }

    fn item(&self) -> Option<Item> {
        self.operation.item().map(|own| Item { key: own.key.inside(&self.namespace), ..own })
    }

    fn objects(&self) -> Vec<ResourceId> {
        self.operation.objects().iter().map(|own| own.inside(&self.namespace)).collect()
    }

    fn creates(&self) -> Option<ResourceId> {
        Some(self.operation.creates()?.inside(&self.namespace))
    }

    fn follow(&mut self, moves: &Moves) {
        moves.inside(&self.namespace).into_iter().for_each(|own| self.operation.follow(own));
    }
}
