//! Planning the copy and the service, and their removal.

use std::path::Path;

use super::observe::Systemd;
use super::{Observed, Operation, copy_of, key, unit};
use crate::model::{
    Code, Context, Draft, Fact, Finding, Kind, ResourceId, Seen, Stage, Step, Verb,
};
use crate::resources::common::file::{FileOperation, ObservedFile};
use crate::sys::files::FileState;

const COPY_HEADER: &str = "\
# Written by `rdmactl apply` for `persist: true`, and applied by rdmactl.service.
# Do not edit it: change the config that it came from, and apply that.
";
/// The copy outlives this binary, so it always says which format it has.
const VERSION: &str = "version: 1\n";

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    config_yaml: &str,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let mut planner = Planner { observed, context, draft, steps: Vec::new() };
    if context.persist {
        planner.install(config_yaml);
    } else if context.prune {
        planner.uninstall();
    }

    // Each step needs the one before, so that `--only` cannot start a service that has no unit.
    let Planner { steps, draft, .. } = planner;
    let mut previous = None;
    for mut step in steps {
        step.needs.extend(previous.replace(Fact::Finished(step.resource.clone(), Stage::Writing)));
        step.provides.extend(previous.clone());
        draft.step(step);
    }
}

/// The service, if `plan` will start it.
pub fn service_to_start(observed: &Observed, context: Context<'_>) -> Option<ResourceId> {
    (context.persist && observed.systemd == Some(Systemd::ServiceStopped)).then(service)
}

struct Planner<'a, Op> {
    observed: &'a Observed,
    context: Context<'a>,
    draft: &'a mut Draft<Op>,
    steps: Vec<Step<Op>>,
}

impl<Op: From<Operation> + From<FileOperation>> Planner<'_, Op> {
    fn install(&mut self, config_yaml: &str) {
        let observed = self.observed;
        let path = copy_of(self.context.owner);
        if let Some(obstacle) = self.obstacle() {
            self.draft.declared_files.push(path);
            return self.draft.add_finding(obstacle.on(service()).at(key()));
        }
        let listed = observed.copies.get().into_iter().flatten().find(|copy| copy.path == path);
        let copy = listed.cloned().unwrap_or_else(|| ObservedFile {
            path,
            state: observed.copies.clone().and_then(|_| Seen::Absent),
            ..ObservedFile::default()
        });
        let wanted = copy.with_content(copy_text(config_yaml));
        self.steps.extend(copy.drop_in(wanted, &key(), &self.context, self.draft));

        let target = self.provide_unit();
        // `systemctl enable` may have spelled the packaged unit's path the other way.
        let is_packaged = |path: &Path| unit::PACKAGED.iter().any(|own| path == Path::new(own));
        if !matches!(observed.link.state.get(), Some(FileState::Link { target: now }) if is_packaged(now) && is_packaged(&target))
        {
            self.set(
                &observed.link,
                Some(FileState::Link { target }),
                "it starts the service at boot",
            );
        }

        let changes_unit = self.steps.iter().any(|step| step.resource.name == unit::LOCAL);
        match observed.systemd {
            Some(Systemd::ServiceStopped) => self.switch_service(true),
            // A restart would drop the direct rules that it holds.
            Some(Systemd::ServiceRuns) if changes_unit => self.steps.push(
                Step::new(Verb::Update, service(), Operation::ReloadUnits)
                    .summary("reload its unit, which takes effect at its next start")
                    .entry(&key()),
            ),
            Some(Systemd::NotBooted) => {
                let message = "systemd is not running, so the service starts only at the next boot";
                let finding = Finding::warning(Code::ServiceNotStarted, message).on(service());
                self.draft.add_finding(
                    finding.at(key()).hint("until then, `rdmactl watch` does its job"),
                );
            }
            _ => {}
        }
    }

    fn obstacle(&self) -> Option<Finding> {
        let observed = self.observed;
        let is_masked = match observed.local_unit.state.get() {
            Some(FileState::Link { target }) => target == Path::new("/dev/null"),
            Some(FileState::Regular { content, .. }) => content.is_empty(),
            None => false,
        };
        let finding = if observed.systemd == Some(Systemd::Missing) {
            Finding::blocker(Code::NoSystemd, "`persist` needs systemd, which this host lacks")
                .hint("leave it out, and have your init system run `rdmactl watch -f FILE`")
        } else if observed.in_other_namespace {
            let message = "this is not the network namespace that the host boots into";
            Finding::blocker(Code::PersistInNamespace, message)
                .hint("leave `persist` out, and apply the config wherever the namespace is created")
        } else if is_masked {
            Finding::blocker(Code::ServiceMasked, format!("{} is masked", unit::NAME))
                .hint("run `systemctl unmask rdmactl`, or leave `persist` out")
        } else {
            return None;
        };
        Some(finding)
    }

    /// Gives the path of the unit that will count.
    fn provide_unit(&mut self) -> std::path::PathBuf {
        let Observed { local_unit, packaged_unit, program, has_program_copy, .. } = self.observed;
        match packaged_unit {
            // The administrator's own.
            _ if local_unit.state.get().is_some() && !self.wrote_unit() => {}
            Some(packaged) => {
                self.set(local_unit, None, "the package has its own unit");
                return packaged.clone();
            }
            None => {
                if program == unit::PROGRAM_COPY
                    && !has_program_copy
                    && self.observed.systemd.is_some()
                {
                    self.switch_program_copy(true);
                }
                let wanted = local_unit.with_content(unit::text(program));
                self.set(local_unit, Some(wanted), "it applies the config at boot and on hotplug");
            }
        }
        unit::LOCAL.into()
    }

    /// The copy itself is pruned like any other drop-in.
    fn uninstall(&mut self) {
        let observed = self.observed;
        let own = copy_of(self.context.owner);
        let is_ours =
            self.context.ours(Kind::File).any(|record| Path::new(&record.resource.name) == own);
        let is_last =
            matches!(observed.copies.get().map(Vec::as_slice), Some([only]) if only.path == own);
        if !is_ours || !is_last {
            return;
        }
        if observed.systemd == Some(Systemd::ServiceRuns) {
            self.switch_service(false);
        }
        let reason = "no config has `persist: true` any more";
        self.set(&observed.link, None, reason);
        if self.wrote_unit() {
            self.set(&observed.local_unit, None, reason);
        }
        if observed.has_program_copy {
            self.switch_program_copy(false);
        }
        self.steps.iter_mut().for_each(|step| step.entry = None);
    }

    fn wrote_unit(&self) -> bool {
        self.observed.local_unit.content().is_some_and(unit::is_ours)
    }

    fn set(&mut self, file: &ObservedFile, wanted: Option<FileState>, reason: &str) {
        let step = file.step(wanted, &key(), self.draft);
        self.steps.extend(step.map(|step| step.reason(reason.to_owned())));
    }

    fn switch_service(&mut self, running: bool) {
        let state = |running| if running { "running" } else { "stopped" };
        let step = Step::new(Verb::Update, service(), Operation::Service { running })
            .undo(Operation::Service { running: !running })
            .change("state", state(!running), state(running));
        self.steps.push(step.entry(&key()));
    }

    fn switch_program_copy(&mut self, present: bool) {
        let operation =
            |present| Operation::ProgramCopy { path: unit::PROGRAM_COPY.into(), present };
        let verb = if present { Verb::Create } else { Verb::Delete };
        let reason = "the service needs a binary in a permanent folder that only root can write";
        let step = Step::new(verb, Kind::File.id(unit::PROGRAM_COPY), operation(present))
            .undo(operation(!present))
            .summary("a copy of rdmactl")
            .reason(present.then(|| reason.to_owned()));
        self.steps.push(step.entry(&key()));
    }
}

fn service() -> ResourceId {
    Kind::System.id(unit::NAME)
}

/// Persisting the copy again must give the same text, or a check of it would show drift.
fn copy_text(config_yaml: &str) -> String {
    let lines = config_yaml.split_inclusive('\n').filter(|line| !line.starts_with("version:"));
    [COPY_HEADER, VERSION].into_iter().chain(lines).collect()
}
