package mad

import (
	"fmt"

	"github.com/verbena/verbena/internal/names"
)

// CapabilityMask is what a port can do, as PortInfo tells it. It is not the
// PortCaps of verbs, where bit 26 means IP-based GIDs.
type CapabilityMask uint32

// The bits of CapabilityMask.
const (
	CapSM                           CapabilityMask = 1 << 1
	CapNotice                       CapabilityMask = 1 << 2
	CapTrap                         CapabilityMask = 1 << 3
	CapOptionalIPD                  CapabilityMask = 1 << 4
	CapAutomaticMigration           CapabilityMask = 1 << 5
	CapSLMapping                    CapabilityMask = 1 << 6
	CapMKeyNVRAM                    CapabilityMask = 1 << 7
	CapPKeyNVRAM                    CapabilityMask = 1 << 8
	CapLEDInfo                      CapabilityMask = 1 << 9
	CapSMDisabled                   CapabilityMask = 1 << 10
	CapSystemImageGUID              CapabilityMask = 1 << 11
	CapPKeySwitchExternalPortTrap   CapabilityMask = 1 << 12
	CapExtendedSpeeds               CapabilityMask = 1 << 14
	CapCapabilityMask2              CapabilityMask = 1 << 15
	CapCM                           CapabilityMask = 1 << 16
	CapSNMPTunnel                   CapabilityMask = 1 << 17
	CapReinit                       CapabilityMask = 1 << 18
	CapDeviceManagement             CapabilityMask = 1 << 19
	CapVendorClass                  CapabilityMask = 1 << 20
	CapDRNotice                     CapabilityMask = 1 << 21
	CapCapabilityMaskNotice         CapabilityMask = 1 << 22
	CapBootManagement               CapabilityMask = 1 << 23
	CapLinkLatency                  CapabilityMask = 1 << 24
	CapClientRegistration           CapabilityMask = 1 << 25
	CapOtherLocalChangesNotice      CapabilityMask = 1 << 26
	CapLinkSpeedWidthPairsTable     CapabilityMask = 1 << 27
	CapVendorSpecificMADsTable      CapabilityMask = 1 << 28
	CapMulticastPKeyTrapSuppression CapabilityMask = 1 << 29
	CapMulticastFDBTop              CapabilityMask = 1 << 30
	CapHierarchyInfo                CapabilityMask = 1 << 31
)

var capabilityMaskNames = map[CapabilityMask]string{
	CapSM: "SM", CapNotice: "Notice", CapTrap: "Trap",
	CapOptionalIPD: "OptionalIPD", CapAutomaticMigration: "AutomaticMigration", CapSLMapping: "SLMapping",
	CapMKeyNVRAM: "MKeyNVRAM", CapPKeyNVRAM: "PKeyNVRAM", CapLEDInfo: "LEDInfo",
	CapSMDisabled: "SMDisabled", CapSystemImageGUID: "SystemImageGUID", CapPKeySwitchExternalPortTrap: "PKeySwitchExternalPortTrap",
	CapExtendedSpeeds: "ExtendedSpeeds", CapCapabilityMask2: "CapabilityMask2", CapCM: "CM",
	CapSNMPTunnel: "SNMPTunnel", CapReinit: "Reinit", CapDeviceManagement: "DeviceManagement",
	CapVendorClass: "VendorClass", CapDRNotice: "DRNotice", CapCapabilityMaskNotice: "CapabilityMaskNotice",
	CapBootManagement: "BootManagement", CapLinkLatency: "LinkLatency", CapClientRegistration: "ClientRegistration",
	CapOtherLocalChangesNotice: "OtherLocalChangesNotice", CapLinkSpeedWidthPairsTable: "LinkSpeedWidthPairsTable", CapVendorSpecificMADsTable: "VendorSpecificMADsTable",
	CapMulticastPKeyTrapSuppression: "MulticastPKeyTrapSuppression", CapMulticastFDBTop: "MulticastFDBTop", CapHierarchyInfo: "HierarchyInfo",
}

func (m CapabilityMask) String() string { return names.Mask(m, capabilityMaskNames) }

// MarshalText returns what String does.
func (m CapabilityMask) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads names in any case, and numbers, separated by "|", commas
// or white space.
func (m *CapabilityMask) UnmarshalText(text []byte) error {
	mask, err := names.ParseMask(string(text), capabilityMaskNames)
	if err != nil {
		return fmt.Errorf("mad: %w: capability mask: %w", ErrInvalid, err)
	}
	*m = mask
	return nil
}
