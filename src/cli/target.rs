//! The host that a read-only command looks at.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::arguments::PlanningArguments;
use crate::catalog::Scope;
use crate::config::Config;
use crate::model::{Failure, Finding, HostIdentity};
use crate::sys::{Host, identity};
use crate::workflow::{self, Assessment, Plan, Verdict};

#[derive(Args)]
pub struct TargetArguments {
    /// Read a captured tree that holds sys/, in place of this host
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: Option<PathBuf>,
}

impl TargetArguments {
    pub fn host(&self) -> Result<Host, Failure> {
        self.root.as_deref().map_or_else(|| Ok(Host::live()), Host::captured)
    }

    /// Every way to fail gives a verdict too, so that JSON keeps its one shape.
    pub fn assess(
        &self,
        config: &Result<Config, Vec<Finding>>,
        planning: &PlanningArguments,
        probe: bool,
    ) -> (HostIdentity, Verdict) {
        let host = self.host();
        let identity = host.as_ref().map(identity::observe).unwrap_or_default();
        let assess = || {
            let config = config.as_ref().map_err(Clone::clone)?;
            let unreadable = |failure| vec![Finding::failed("host-unreadable", failure)];
            let host = host.map_err(unreadable)?;
            let (merged, options) = (config.for_host(&identity.hostname)?, planning.options());
            let assessment = workflow::assess(
                &host,
                &merged,
                &options,
                Scope::Declared,
                planning.wait,
                Assessment::is_lag,
            );
            let mut assessment = assessment.map_err(unreadable)?;
            if probe {
                assessment.probe_traffic(&host, &merged, &options).map_err(unreadable)?;
            }
            Ok(assessment.plan)
        };
        let verdict = match assess() {
            Ok(plan) => Verdict::observed(&identity.hostname, plan),
            Err(findings) => Verdict::refused(&identity.hostname, Plan::of_findings(findings)),
        };
        (identity, verdict)
    }
}
