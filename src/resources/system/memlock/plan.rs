//! One drop-in for PAM and one for systemd, each only where the host's own files say otherwise.

use std::path::Path;

use super::{Configured, Limit, Limits, Observed};
use crate::model::{
    Code, Context, Draft, Fact, Finding, KeyPath, Kind, ResourceId, Seen, Stage, Step, Verb,
};
use crate::resources::common::file::{FileOperation, ObservedFile};
use crate::resources::system::Operation;

const HEADING: &str = "# Written by rdmactl.\n";

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    limit: Limit,
    observed: Option<&Observed>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let planner = Planner { limit, key: KeyPath::new("system").join("memlock"), context };
    let Some(observed) = observed else {
        let finding = Finding::unobserved("the memlock limit", "the snapshot does not cover it");
        return draft.add_finding(planner.place(finding));
    };
    let value = limit.for_pam();
    let lines = ["*", "root"]
        .map(|domain| format!("{domain} soft memlock {value}\n{domain} hard memlock {value}\n"));
    let (logins, services) = ([&observed.logins, &observed.root], [&observed.services]);
    let pam = planner.write(&observed.pam_drop_in, &lines.concat(), &logins, draft);
    let setting = format!("[Manager]\nDefaultLimitMEMLOCK={}\n", limit.for_systemd());
    let systemd = planner.write(&observed.systemd_drop_in, &setting, &services, draft);

    if pam.is_none() && systemd.is_none() {
        draft.findings.extend(planner.not_live(observed));
    }
    draft.add_steps(pam.map(|step| step.note("it takes effect at the next login")));
    let Some(mut step) = systemd.map(|step| step.note("running services keep their limit")) else {
        return;
    };
    let Some(before) = observed.manager.get().filter(|&&before| before != Limits::both(limit))
    else {
        return draft.step(step);
    };
    let reload = |applies| Operation::ReloadSystemd { memlock: limit, applies };
    let written = Fact::Finished(step.resource.clone(), Stage::Writing);
    // Undoing the reload must wait until the former file is back.
    step = step.undo(reload(false)).provides(written.clone());
    draft.step(step);
    let step = Step::new(Verb::Update, resource(), reload(true)).entry(&planner.key).needs(written);
    draft.step(step.change("services", before.soft, limit).reason("systemd reloads".to_owned()));
}

fn resource() -> ResourceId {
    Kind::System.id("memlock")
}

struct Planner<'a> {
    limit: Limit,
    key: KeyPath,
    context: Context<'a>,
}

impl Planner<'_> {
    fn place(&self, finding: Finding) -> Finding {
        finding.on(resource()).at(self.key.clone())
    }

    fn write<Op: From<FileOperation>>(
        &self,
        file: &ObservedFile,
        settings: &str,
        configured: &[&Configured],
        draft: &mut Draft<Op>,
    ) -> Option<Step<Op>> {
        let own = Kind::File.id(file.path.display());
        draft.relies(resource(), own.clone());
        if file.state == Seen::Absent
            && configured.iter().all(|one| one.limit() == Some(self.limit))
        {
            return None;
        }
        let lines = configured.iter().flat_map(|one| [&one.soft, &one.hard]).flatten();
        let mut others = lines.filter(|(limit, _)| *limit != self.limit);
        if let Some((limit, other)) =
            others.find(|(_, path)| is_read_after(Path::new(path), &file.path))
        {
            let message = format!("{other} sets memlock to {limit}, and overrides {}", own.name);
            let finding = Finding::blocker(Code::MemlockOverridden, message);
            draft.add_finding(self.place(finding.hint("take the limit out of that file")));
        }
        let wanted = file.with_content(format!("{HEADING}{settings}"));
        let step = file.drop_in(wanted, &self.key, &self.context, draft)?;
        let mut records = self.context.owned.iter();
        match records.find(|record| record.resource == own && record.owner != *self.context.owner) {
            Some(record) if file.state != Seen::Absent => {
                let message =
                    format!("the owner {} has declared another memlock limit", record.owner);
                let finding = Finding::blocker(Code::Conflict, message)
                    .hint("a host has one limit; declare the same, or remove it there and prune");
                draft.add_finding(self.place(finding));
                None
            }
            _ => Some(step),
        }
    }

    /// Only a login's limit shows what PAM gave; any other process may have one of its own.
    fn not_live(&self, observed: &Observed) -> Option<Finding> {
        let live =
            observed.process.get().filter(|live| live.soft != self.limit && observed.is_recent)?;
        let message =
            format!("memlock is set to {}, but this session still has {}", self.limit, live.soft);
        let finding = match observed.is_login {
            true => Finding::pending(Code::MemlockNotLive, message),
            false => Finding::warning(Code::MemlockNotLive, message),
        };
        Some(self.place(finding.hint("log in again, and restart the services that need it")))
    }
}

/// Drop-ins are read after the main file, in the order of their names.
fn is_read_after(other: &Path, own: &Path) -> bool {
    let is_drop_in = other.parent().and_then(Path::extension).is_some_and(|ending| ending == "d");
    is_drop_in && other.file_name() > own.file_name()
}
