//! The codes of findings. Scripts match on them, so a variant keeps its name.

use serde::{Serialize, Serializer};
use strum::{Display, IntoStaticStr};

/// Spelled in kebab case. docs/findings.md explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, IntoStaticStr)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    // Config
    EmptyConfig,
    ConfigUnreadable,
    ConfigEncoding,
    ConfigTooLarge,
    YamlSyntax,
    UnknownKey,
    DuplicateKey,
    InvalidValue,
    InvalidName,
    InvalidEntry,
    EmptyMatch,
    UnknownReference,
    BlankValue,
    Conflict,
    Usage,

    // Modules, interfaces and devices
    InterfaceMissing,
    DeviceMissing,
    NoMatch,
    AmbiguousMatch,
    Deferred,
    Unobservable,
    HostUnreadable,
    UnknownSelection,
    ModuleMissing,
    ModuleBuiltIn,
    ModuleInUse,
    ModulesBarred,
    VendorStack,
    RocePortTaken,
    RxeOnVlan,
    RxeInNamespace,
    NameTaken,
    InterfaceTaken,
    HardwareDevice,
    ForeignNamespace,
    MtuTooSmall,
    MtuAboveParent,
    MtuOutOfRange,
    MtuUnmet,
    VlanMtuTooSmall,
    ParentDown,
    AddressConflict,
    DuplicateAddress,
    Ipv6Disabled,
    UnmetNeed,
    Cycle,
    Undeclared,
    Unmanaged,
    OtherOwner,

    // Applying
    Disruptive,
    NotRoot,
    LockHeld,
    Declined,
    ActionFailed,
    NotConverged,
    Signalled,
    UndoFailed,
    ChangesLeft,
    NotRestored,
    ObjectGone,
    ModulesLeftLoaded,
    Interrupted,
    Recovered,
    ApplyRunning,
    JournalUnwritable,
    StateDamaged,
    Unconfirmed,
    TimerFailed,
    NothingToConfirm,
    NothingToRevert,
    HostMoved,
    StalePlan,
    ForeignPlan,
    PlanUnreadable,
    PlanUnwritable,
    Failed,

    // Settings
    UnknownParameter,
    ParameterPending,
    ParameterUnverifiable,
    InitramfsStale,
    SriovUnsupported,
    TooManyVfs,
    SettingUnsupported,
    SettingOutOfRange,
    SettingIgnored,
    CoalesceUnsupported,
    MtuManagedElsewhere,
    RoceUnsupported,
    ModerationIgnored,
    SysctlMissing,
    SysctlUnsettable,
    NetnsBusy,
    MemlockOverridden,
    MemlockNotLive,

    // Expectations, fleets and doctor
    CountUnmet,
    ActivePortsUnmet,
    StateUnmet,
    RateUnmet,
    LinkLayerUnmet,
    FirmwareUnmet,
    GidUnmet,
    CqModerationUnmet,
    PortMissing,
    ExpectationDeferred,
    FleetMtuMismatch,
    FleetFirmwareOutlier,
    FleetLibfabricOutlier,
    DriverNotLoaded,
    ModuleNotLoaded,
    ProviderMissing,
    DeviceNodeMissing,
    PortDown,
    NoSubnetManager,
    NoUsableGid,
    MtuJustShort,
    ArpFlux,
    MemlockMismatch,
    MemlockLow,
    FirmwareMixed,

    // Flows
    FlowIncomplete,
    FlowUnsupported,
    FlowPriority,
    FlowPrerequisite,
    FlowAction,
    FlowGoto,
    FlowMaskDiffers,
    FlowDuplicateRule,
    FlowTooLarge,
    FlowShadowed,
    FlowUnreachable,
    FlowRoceBypass,
    FlowTargetMissing,
    FlowDeferred,
    FlowOwned,
    FlowCollision,
    FlowQdisc,
    FlowModuleMissing,
    FlowOffload,
    FlowTaggedFrames,
    FlowOvertaken,
    FlowNoHolder,
    FlowNotMlx5,
    FlowLibrary,
    FlowDeviceRefuses,

    // Libraries
    LibraryNotFound,
    LibraryLoadFailed,
    LibraryMissingSymbol,
    LibraryCrashed,
    LibraryHung,
    LibraryUntrusted,
    LibraryPrinted,
    InvalidPath,
    InvalidProvider,
    InvalidSetting,
    SettingsBlockDamaged,
    SettingsFileUntrusted,
    SettingOwnedByOther,
    LibfabricVersion,
    LibfabricNoMatch,
    LibfabricUnselectable,
    LibfabricCopySkipped,
    LibfabricDowngrade,
    LibfabricEnvironment,
    LibfabricCopiesClash,
    LibfabricProviderUnusable,
    LibfabricProviderDeferred,
    LibfabricNoConfigFile,
    LibfabricUnknownSetting,
    UcxNoConfigFile,
    UcxUnknownSetting,
    UcxNoEventModeration,
    UcxInvalidValue,
    UcxSettingOverridden,
    UcxSettingShadowed,
    UcxSettingIneffective,
    UrmaProviderMissing,
    UrmaProviderNotExecutable,
    UrmaInitFailed,
    UrmaModuleMissing,
    UrmaDeviceMissing,
    UrmaDeviceWithoutProvider,
    UrmaDeviceUnusable,
    UrmaExpectation,
    UrmaDeferred,

    // Probe
    ProbeNoDevice,
    ProbePortDown,
    ProbeUnsupported,
    ProbeNoGid,
    ProbeNoLibrary,
    ProbeLibraryDied,
    ProbeNoProvider,
    ProbeNoAccess,
    ProbeMemlock,
    ProbeUnreachable,
    ProbeMtuMismatch,
    ProbePacketsDropped,
    ProbeCorrupt,
    ProbeVerbsError,
    ProbeIpv4Untested,
    ModerationExceeded,
    ModerationNoEvents,
    ModerationInconclusive,
    ModerationUnsupported,
    ModerationBeyondLimits,

    // Persistence, watch and rxe
    NoSystemd,
    ServiceMasked,
    PersistInNamespace,
    ServiceNotStarted,
    SeveralOwners,
    WatchFailed,
    ReloadFailed,
    Contested,
    BackingOff,
    Overruled,
    NoSuchInterface,
    NoSuchDevice,
}

impl Code {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use strum::IntoEnumIterator;

    use super::Code;

    #[test]
    fn the_manual_lists_exactly_these_codes() {
        let rows = include_str!("../../docs/findings.md").lines();
        let listed: BTreeSet<_> =
            rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
        assert_eq!(listed, Code::iter().map(Code::as_str).collect());
    }
}
