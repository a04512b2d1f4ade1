//! The one list of settings. A line names a file of this folder and the type in it, and gives the
//! config a field with the file's name. A target's settings are written in this order.

macro_rules! all {
    ($($then:ident)::+! { $($input:tt)* }) => {
        $($then)::+! {
            interface: [
                private_flags::PrivateFlags,
                coalesce::Coalesce,
                rings::Rings,
                channels::Channels,
                features::Features,
                dcb::Dcb,
                pause::Pause,
                ecn::Ecn,
            ]
            device: [
                adaptive_moderation::AdaptiveModeration,
                description::Description,
            ]
            port: [
                roce::Roce,
                traffic_class::TrafficClass,
            ]
            $($input)*
        }
    };
}
pub(crate) use all;

macro_rules! declare {
    ($($scope:ident: [$($file:ident::$setting:ident,)*])*) => {
        $($(pub mod $file;)*)*

        pub static ALL: &[super::Definition] = &[$($(super::Definition::of::<$file::$setting>(),)*)*];
    };
}

all!(declare! {});
