package driver

import (
	"fmt"

	"github.com/verbena/verbena/internal/names"
)

// PortCaps is the port capability mask as verbs reports it. It differs from the
// mask in a PortInfo MAD in bit 26, which is why that one has its own type.
type PortCaps uint32

// The bits of PortCaps.
const (
	PortCapSM                           PortCaps = 1 << 1
	PortCapNotice                       PortCaps = 1 << 2
	PortCapTrap                         PortCaps = 1 << 3
	PortCapOptionalIPD                  PortCaps = 1 << 4
	PortCapAutomaticMigration           PortCaps = 1 << 5
	PortCapSLMapping                    PortCaps = 1 << 6
	PortCapMKeyNVRAM                    PortCaps = 1 << 7
	PortCapPKeyNVRAM                    PortCaps = 1 << 8
	PortCapLEDInfo                      PortCaps = 1 << 9
	PortCapSMDisabled                   PortCaps = 1 << 10
	PortCapSystemImageGUID              PortCaps = 1 << 11
	PortCapPKeySwitchExternalPortTrap   PortCaps = 1 << 12
	PortCapExtendedSpeeds               PortCaps = 1 << 14
	PortCapCapabilityMask2              PortCaps = 1 << 15
	PortCapCM                           PortCaps = 1 << 16
	PortCapSNMPTunnel                   PortCaps = 1 << 17
	PortCapReinit                       PortCaps = 1 << 18
	PortCapDeviceManagement             PortCaps = 1 << 19
	PortCapVendorClass                  PortCaps = 1 << 20
	PortCapDRNotice                     PortCaps = 1 << 21
	PortCapCapabilityMaskNotice         PortCaps = 1 << 22
	PortCapBootManagement               PortCaps = 1 << 23
	PortCapLinkLatency                  PortCaps = 1 << 24
	PortCapClientRegistration           PortCaps = 1 << 25
	PortCapIPBasedGIDs                  PortCaps = 1 << 26
	PortCapLinkSpeedWidthPairsTable     PortCaps = 1 << 27
	PortCapVendorSpecificMADsTable      PortCaps = 1 << 28
	PortCapMulticastPKeyTrapSuppression PortCaps = 1 << 29
	PortCapMulticastFDBTop              PortCaps = 1 << 30
	PortCapHierarchyInfo                PortCaps = 1 << 31
)

var portCapNames = map[PortCaps]string{
	PortCapSM:                           "SM",
	PortCapNotice:                       "Notice",
	PortCapTrap:                         "Trap",
	PortCapOptionalIPD:                  "OptionalIPD",
	PortCapAutomaticMigration:           "AutomaticMigration",
	PortCapSLMapping:                    "SLMapping",
	PortCapMKeyNVRAM:                    "MKeyNVRAM",
	PortCapPKeyNVRAM:                    "PKeyNVRAM",
	PortCapLEDInfo:                      "LEDInfo",
	PortCapSMDisabled:                   "SMDisabled",
	PortCapSystemImageGUID:              "SystemImageGUID",
	PortCapPKeySwitchExternalPortTrap:   "PKeySwitchExternalPortTrap",
	PortCapExtendedSpeeds:               "ExtendedSpeeds",
	PortCapCapabilityMask2:              "CapabilityMask2",
	PortCapCM:                           "CM",
	PortCapSNMPTunnel:                   "SNMPTunnel",
	PortCapReinit:                       "Reinit",
	PortCapDeviceManagement:             "DeviceManagement",
	PortCapVendorClass:                  "VendorClass",
	PortCapDRNotice:                     "DRNotice",
	PortCapCapabilityMaskNotice:         "CapabilityMaskNotice",
	PortCapBootManagement:               "BootManagement",
	PortCapLinkLatency:                  "LinkLatency",
	PortCapClientRegistration:           "ClientRegistration",
	PortCapIPBasedGIDs:                  "IPBasedGIDs",
	PortCapLinkSpeedWidthPairsTable:     "LinkSpeedWidthPairsTable",
	PortCapVendorSpecificMADsTable:      "VendorSpecificMADsTable",
	PortCapMulticastPKeyTrapSuppression: "MulticastPKeyTrapSuppression",
	PortCapMulticastFDBTop:              "MulticastFDBTop",
	PortCapHierarchyInfo:                "HierarchyInfo",
}

// String returns the names of the bits joined by "|". A bit that has no name is
// given in hexadecimal.
func (c PortCaps) String() string { return names.Mask(c, portCapNames) }

// MarshalText encodes the mask as String does.
func (c PortCaps) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads names in any case, and numbers, separated by "|", commas
// or spaces.
func (c *PortCaps) UnmarshalText(text []byte) error { return parseCaps(c, text, portCapNames) }

// PortCaps2 is the second port capability mask. It is valid when PortCaps has
// PortCapCapabilityMask2.
type PortCaps2 uint16

// The bits of PortCaps2.
const (
	PortCap2SetNodeDescription   PortCaps2 = 1 << 0
	PortCap2PortInfoExtended     PortCaps2 = 1 << 1
	PortCap2Virtualization       PortCaps2 = 1 << 2
	PortCap2SwitchPortStateTable PortCaps2 = 1 << 3
	PortCap2LinkWidth2x          PortCaps2 = 1 << 4
	PortCap2HDR                  PortCaps2 = 1 << 5
	PortCap2MKeyProtectBitsExt   PortCaps2 = 1 << 6
	PortCap2EnhancedTrap128      PortCaps2 = 1 << 7
	PortCap2PartitionTop         PortCaps2 = 1 << 8
	PortCap2EnhancedQoSArbiter   PortCaps2 = 1 << 9
	PortCap2NDR                  PortCaps2 = 1 << 10
	PortCap2ExtendedSpeeds2      PortCaps2 = 1 << 11
	PortCap2XDR                  PortCaps2 = 1 << 12
)

var portCap2Names = map[PortCaps2]string{
	PortCap2SetNodeDescription:   "SetNodeDescription",
	PortCap2PortInfoExtended:     "PortInfoExtended",
	PortCap2Virtualization:       "Virtualization",
	PortCap2SwitchPortStateTable: "SwitchPortStateTable",
	PortCap2LinkWidth2x:          "LinkWidth2x",
	PortCap2HDR:                  "HDR",
	PortCap2MKeyProtectBitsExt:   "MKeyProtectBitsExt",
	PortCap2EnhancedTrap128:      "EnhancedTrap128",
	PortCap2PartitionTop:         "PartitionTop",
	PortCap2EnhancedQoSArbiter:   "EnhancedQoSArbiter",
	PortCap2NDR:                  "NDR",
	PortCap2ExtendedSpeeds2:      "ExtendedSpeeds2",
	PortCap2XDR:                  "XDR",
}

// String returns the names of the bits joined by "|". A bit that has no name is
// given in hexadecimal.
func (c PortCaps2) String() string { return names.Mask(c, portCap2Names) }

// MarshalText encodes the mask as String does.
func (c PortCaps2) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads names in any case, and numbers, separated by "|", commas
// or spaces.
func (c *PortCaps2) UnmarshalText(text []byte) error { return parseCaps(c, text, portCap2Names) }

func parseCaps[T names.Unsigned](into *T, text []byte, bits map[T]string) error {
	mask, err := names.ParseMask(string(text), bits)
	if err != nil {
		return fmt.Errorf("%w: port capabilities: %w", ErrInvalid, err)
	}
	*into = mask
	return nil
}
