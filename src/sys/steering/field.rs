//! The fields that a rule can match.

pub const IPV4: u128 = 0x0800;
pub const IPV6: u128 = 0x86dd;
pub const TCP: u128 = 6;
pub const UDP: u128 = 17;
pub const SCTP: u128 = 132;

macro_rules! fields {
    ($($(#[$documentation:meta])* $variant:ident = $name:literal / $width:literal,)*) => {
        /// In the order in which a rule is shown.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field {
            $($(#[$documentation])* $variant),*
        }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As the config spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }

            /// In bits.
            pub fn width(self) -> u32 {
                match self {
                    $(Self::$variant => $width),*
                }
            }
        }
    };
}

fields! {
    SrcMac = "src-mac" / 48,
    DstMac = "dst-mac" / 48,
    VlanId = "vlan-id" / 12,
    VlanPriority = "vlan-priority" / 3,
    /// The one that follows any VLAN tags.
    Ethertype = "ethertype" / 16,
    /// Only a way to write an ethertype: no match holds it.
    IpVersion = "ip-version" / 4,
    SrcIpv4 = "src-ip" / 32,
    SrcIpv6 = "src-ip" / 128,
    DstIpv4 = "dst-ip" / 32,
    DstIpv6 = "dst-ip" / 128,
    Dscp = "dscp" / 6,
    Ecn = "ecn" / 2,
    Ttl = "ttl" / 8,
    Protocol = "protocol" / 8,
    SrcPort = "src-port" / 16,
    DstPort = "dst-port" / 16,
    TcpFlags = "tcp-flags" / 9,
    VxlanVni = "vxlan-vni" / 24,
    BthOpcode = "bth-opcode" / 8,
    BthDstQp = "bth-dst-qp" / 24,
    SourceVport = "source-vport" / 16,
    RegC0 = "reg-c0" / 32,
    RegC1 = "reg-c1" / 32,
    RegC2 = "reg-c2" / 32,
    RegC3 = "reg-c3" / 32,
    RegC4 = "reg-c4" / 32,
    RegC5 = "reg-c5" / 32,
    RegC6 = "reg-c6" / 32,
    RegC7 = "reg-c7" / 32,
}

impl Field {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|field| field.name() == name)
    }

    /// The mask that matches exactly.
    pub fn full_mask(self) -> u128 {
        u128::MAX >> (128 - self.width())
    }

    /// Whether it is in an Ethernet, IP, TCP or UDP header. Only these exist for tc, and in a tunnel.
    pub fn is_in_header(self) -> bool {
        self <= Self::TcpFlags
    }

    /// The ethertype that goes without saying beside an address.
    pub fn implied_ethertype(self) -> Option<u128> {
        match self {
            Self::SrcIpv4 | Self::DstIpv4 => Some(IPV4),
            Self::SrcIpv6 | Self::DstIpv6 => Some(IPV6),
            _ => None,
        }
    }
}
