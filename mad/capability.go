package mad

import "github.com/verbena/verbena/internal/names"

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

// Names returns the names of the bits that are set, lowest first.
func (m CapabilityMask) Names() []string { return names.Bits(m, capabilityMaskNames) }

func (m CapabilityMask) String() string { return names.Mask(m, capabilityMaskNames) }

// CapabilityMask2 goes on from CapabilityMask, if that has CapCapabilityMask2.
type CapabilityMask2 uint16

// The bits of CapabilityMask2.
const (
	Cap2SetNodeDescription   CapabilityMask2 = 1 << 0
	Cap2PortInfoExtended     CapabilityMask2 = 1 << 1
	Cap2Virtualization       CapabilityMask2 = 1 << 2
	Cap2SwitchPortStateTable CapabilityMask2 = 1 << 3
	Cap2LinkWidth2x          CapabilityMask2 = 1 << 4
	Cap2HDR                  CapabilityMask2 = 1 << 5
	Cap2MKeyProtectBitsExt   CapabilityMask2 = 1 << 6
	Cap2EnhancedTrap128      CapabilityMask2 = 1 << 7
	Cap2PartitionTop         CapabilityMask2 = 1 << 8
	Cap2EnhancedQoSArbiter   CapabilityMask2 = 1 << 9
	Cap2NDR                  CapabilityMask2 = 1 << 10
	Cap2ExtendedSpeeds2      CapabilityMask2 = 1 << 11
	Cap2XDR                  CapabilityMask2 = 1 << 12
)

var capabilityMask2Names = map[CapabilityMask2]string{
	Cap2SetNodeDescription: "SetNodeDescription", Cap2PortInfoExtended: "PortInfoExtended", Cap2Virtualization: "Virtualization",
	Cap2SwitchPortStateTable: "SwitchPortStateTable", Cap2LinkWidth2x: "LinkWidth2x", Cap2HDR: "HDR",
	Cap2MKeyProtectBitsExt: "MKeyProtectBitsExt", Cap2EnhancedTrap128: "EnhancedTrap128", Cap2PartitionTop: "PartitionTop",
	Cap2EnhancedQoSArbiter: "EnhancedQoSArbiter", Cap2NDR: "NDR", Cap2ExtendedSpeeds2: "ExtendedSpeeds2",
	Cap2XDR: "XDR",
}

// Names returns the names of the bits that are set, lowest first.
func (m CapabilityMask2) Names() []string { return names.Bits(m, capabilityMask2Names) }

func (m CapabilityMask2) String() string { return names.Mask(m, capabilityMask2Names) }
