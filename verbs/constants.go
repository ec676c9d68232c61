package verbs

import "github.com/verbena/verbena/verbs/driver"

// The values of [GIDType].
const (
	GIDInfiniBand = driver.GIDInfiniBand
	GIDRoCEv1     = driver.GIDRoCEv1
	GIDRoCEv2     = driver.GIDRoCEv2
)

// The values of [WCOpcode].
const (
	WCSend         = driver.WCSend
	WCWrite        = driver.WCWrite
	WCRead         = driver.WCRead
	WCCompareSwap  = driver.WCCompareSwap
	WCFetchAdd     = driver.WCFetchAdd
	WCBindMW       = driver.WCBindMW
	WCLocalInv     = driver.WCLocalInv
	WCRecv         = driver.WCRecv
	WCRecvWriteImm = driver.WCRecvWriteImm
)

// The values of [WCFlags].
const (
	WCWithGRH    = driver.WCWithGRH
	WCWithImm    = driver.WCWithImm
	WCWithInv    = driver.WCWithInv
	WCChecksumOK = driver.WCChecksumOK
)

// The values of [Status].
const (
	StatusSuccess              = driver.StatusSuccess
	StatusLocalLength          = driver.StatusLocalLength
	StatusLocalQPOperation     = driver.StatusLocalQPOperation
	StatusLocalProtection      = driver.StatusLocalProtection
	StatusFlushed              = driver.StatusFlushed
	StatusWindowBind           = driver.StatusWindowBind
	StatusBadResponse          = driver.StatusBadResponse
	StatusLocalAccess          = driver.StatusLocalAccess
	StatusRemoteInvalidRequest = driver.StatusRemoteInvalidRequest
	StatusRemoteAccess         = driver.StatusRemoteAccess
	StatusRemoteOperation      = driver.StatusRemoteOperation
	StatusRetryExceeded        = driver.StatusRetryExceeded
	StatusRNRRetryExceeded     = driver.StatusRNRRetryExceeded
	StatusRemoteAborted        = driver.StatusRemoteAborted
	StatusFatal                = driver.StatusFatal
	StatusResponseTimeout      = driver.StatusResponseTimeout
	StatusGeneral              = driver.StatusGeneral
)

// The values of [Features].
const (
	FeatureRC       = driver.FeatureRC
	FeatureUC       = driver.FeatureUC
	FeatureUD       = driver.FeatureUD
	FeatureRegister = driver.FeatureRegister
	FeatureDMABuf   = driver.FeatureDMABuf
	FeatureResizeCQ = driver.FeatureResizeCQ
	FeatureSQD      = driver.FeatureSQD
	FeatureProbes   = driver.FeatureProbes
	FeatureIWARP    = driver.FeatureIWARP
)

// The values of [DeviceCaps].
const (
	DeviceResizeQP            = driver.DeviceResizeQP
	DeviceBadPKeyCounter      = driver.DeviceBadPKeyCounter
	DeviceBadQKeyCounter      = driver.DeviceBadQKeyCounter
	DeviceRawMulticast        = driver.DeviceRawMulticast
	DeviceAutoPathMigration   = driver.DeviceAutoPathMigration
	DeviceChangePhysicalPort  = driver.DeviceChangePhysicalPort
	DeviceAHPortEnforced      = driver.DeviceAHPortEnforced
	DeviceCurrentQPState      = driver.DeviceCurrentQPState
	DeviceShutdownPort        = driver.DeviceShutdownPort
	DeviceInitType            = driver.DeviceInitType
	DevicePortActiveEvent     = driver.DevicePortActiveEvent
	DeviceSystemImageGUID     = driver.DeviceSystemImageGUID
	DeviceRNRNAK              = driver.DeviceRNRNAK
	DeviceResizeSRQ           = driver.DeviceResizeSRQ
	DeviceNotifyAfterN        = driver.DeviceNotifyAfterN
	DeviceMemoryWindow        = driver.DeviceMemoryWindow
	DeviceUDChecksum          = driver.DeviceUDChecksum
	DeviceExtendedRC          = driver.DeviceExtendedRC
	DeviceMemoryExtensions    = driver.DeviceMemoryExtensions
	DeviceMemoryWindowType2A  = driver.DeviceMemoryWindowType2A
	DeviceMemoryWindowType2B  = driver.DeviceMemoryWindowType2B
	DeviceRCChecksum          = driver.DeviceRCChecksum
	DeviceRawChecksum         = driver.DeviceRawChecksum
	DeviceManagedFlowSteering = driver.DeviceManagedFlowSteering
	DeviceRawScatterFCS       = driver.DeviceRawScatterFCS
	DevicePCIWriteEndPadding  = driver.DevicePCIWriteEndPadding
	DeviceFlushGlobal         = driver.DeviceFlushGlobal
	DeviceFlushPersistent     = driver.DeviceFlushPersistent
	DeviceAtomicWrite         = driver.DeviceAtomicWrite
)

// The values of [AtomicCap].
const (
	AtomicNone   = driver.AtomicNone
	AtomicDevice = driver.AtomicDevice
	AtomicGlobal = driver.AtomicGlobal
)

// The values of [EventType].
const (
	EventCQError          = driver.EventCQError
	EventQPFatal          = driver.EventQPFatal
	EventQPInvalidRequest = driver.EventQPInvalidRequest
	EventQPAccessError    = driver.EventQPAccessError
	EventEstablished      = driver.EventEstablished
	EventSQDrained        = driver.EventSQDrained
	EventPathMigrated     = driver.EventPathMigrated
	EventMigrationError   = driver.EventMigrationError
	EventDeviceFatal      = driver.EventDeviceFatal
	EventPortActive       = driver.EventPortActive
	EventPortDown         = driver.EventPortDown
	EventLIDChange        = driver.EventLIDChange
	EventPKeyChange       = driver.EventPKeyChange
	EventSMChange         = driver.EventSMChange
	EventSRQError         = driver.EventSRQError
	EventSRQLimit         = driver.EventSRQLimit
	EventLastWQE          = driver.EventLastWQE
	EventClientReregister = driver.EventClientReregister
	EventGIDChange        = driver.EventGIDChange
)

// The values of [Access].
const (
	LocalWrite      = driver.LocalWrite
	RemoteWrite     = driver.RemoteWrite
	RemoteRead      = driver.RemoteRead
	RemoteAtomic    = driver.RemoteAtomic
	WindowBind      = driver.WindowBind
	ZeroBased       = driver.ZeroBased
	OnDemand        = driver.OnDemand
	RelaxedOrdering = driver.RelaxedOrdering
	RemoteAccess    = driver.RemoteAccess
)

// The values of [MWType].
const (
	MWType1 = driver.MWType1
	MWType2 = driver.MWType2
)

// The values of [PortState].
const (
	PortDown        = driver.PortDown
	PortInit        = driver.PortInit
	PortArmed       = driver.PortArmed
	PortActive      = driver.PortActive
	PortActiveDefer = driver.PortActiveDefer
)

// The values of [PhysicalState].
const (
	PhysicalSleep    = driver.PhysicalSleep
	PhysicalPolling  = driver.PhysicalPolling
	PhysicalDisabled = driver.PhysicalDisabled
	PhysicalTraining = driver.PhysicalTraining
	PhysicalLinkUp   = driver.PhysicalLinkUp
	PhysicalRecovery = driver.PhysicalRecovery
	PhysicalTest     = driver.PhysicalTest
)

// The values of [LinkLayer].
const (
	LinkUnspecified = driver.LinkUnspecified
	LinkInfiniBand  = driver.LinkInfiniBand
	LinkEthernet    = driver.LinkEthernet
)

// The values of [LinkWidth].
const (
	Width1X  = driver.Width1X
	Width4X  = driver.Width4X
	Width8X  = driver.Width8X
	Width12X = driver.Width12X
	Width2X  = driver.Width2X
)

// The values of [LinkSpeed].
const (
	SpeedSDR   = driver.SpeedSDR
	SpeedDDR   = driver.SpeedDDR
	SpeedQDR   = driver.SpeedQDR
	SpeedFDR10 = driver.SpeedFDR10
	SpeedFDR   = driver.SpeedFDR
	SpeedEDR   = driver.SpeedEDR
	SpeedHDR   = driver.SpeedHDR
	SpeedNDR   = driver.SpeedNDR
	SpeedXDR   = driver.SpeedXDR
)

// The values of [MTU].
const (
	MTU256  = driver.MTU256
	MTU512  = driver.MTU512
	MTU1024 = driver.MTU1024
	MTU2048 = driver.MTU2048
	MTU4096 = driver.MTU4096
)

// The values of [PortCaps].
const (
	PortCapSM                           = driver.PortCapSM
	PortCapNotice                       = driver.PortCapNotice
	PortCapTrap                         = driver.PortCapTrap
	PortCapOptionalIPD                  = driver.PortCapOptionalIPD
	PortCapAutomaticMigration           = driver.PortCapAutomaticMigration
	PortCapSLMapping                    = driver.PortCapSLMapping
	PortCapMKeyNVRAM                    = driver.PortCapMKeyNVRAM
	PortCapPKeyNVRAM                    = driver.PortCapPKeyNVRAM
	PortCapLEDInfo                      = driver.PortCapLEDInfo
	PortCapSMDisabled                   = driver.PortCapSMDisabled
	PortCapSystemImageGUID              = driver.PortCapSystemImageGUID
	PortCapPKeySwitchExternalPortTrap   = driver.PortCapPKeySwitchExternalPortTrap
	PortCapExtendedSpeeds               = driver.PortCapExtendedSpeeds
	PortCapCapabilityMask2              = driver.PortCapCapabilityMask2
	PortCapCM                           = driver.PortCapCM
	PortCapSNMPTunnel                   = driver.PortCapSNMPTunnel
	PortCapReinit                       = driver.PortCapReinit
	PortCapDeviceManagement             = driver.PortCapDeviceManagement
	PortCapVendorClass                  = driver.PortCapVendorClass
	PortCapDRNotice                     = driver.PortCapDRNotice
	PortCapCapabilityMaskNotice         = driver.PortCapCapabilityMaskNotice
	PortCapBootManagement               = driver.PortCapBootManagement
	PortCapLinkLatency                  = driver.PortCapLinkLatency
	PortCapClientRegistration           = driver.PortCapClientRegistration
	PortCapIPBasedGIDs                  = driver.PortCapIPBasedGIDs
	PortCapLinkSpeedWidthPairsTable     = driver.PortCapLinkSpeedWidthPairsTable
	PortCapVendorSpecificMADsTable      = driver.PortCapVendorSpecificMADsTable
	PortCapMulticastPKeyTrapSuppression = driver.PortCapMulticastPKeyTrapSuppression
	PortCapMulticastFDBTop              = driver.PortCapMulticastFDBTop
	PortCapHierarchyInfo                = driver.PortCapHierarchyInfo
)

// The values of [PortCaps2].
const (
	PortCap2SetNodeDescription   = driver.PortCap2SetNodeDescription
	PortCap2PortInfoExtended     = driver.PortCap2PortInfoExtended
	PortCap2Virtualization       = driver.PortCap2Virtualization
	PortCap2SwitchPortStateTable = driver.PortCap2SwitchPortStateTable
	PortCap2LinkWidth2x          = driver.PortCap2LinkWidth2x
	PortCap2HDR                  = driver.PortCap2HDR
	PortCap2MKeyProtectBitsExt   = driver.PortCap2MKeyProtectBitsExt
	PortCap2EnhancedTrap128      = driver.PortCap2EnhancedTrap128
	PortCap2PartitionTop         = driver.PortCap2PartitionTop
	PortCap2EnhancedQoSArbiter   = driver.PortCap2EnhancedQoSArbiter
	PortCap2NDR                  = driver.PortCap2NDR
	PortCap2ExtendedSpeeds2      = driver.PortCap2ExtendedSpeeds2
	PortCap2XDR                  = driver.PortCap2XDR
)

// The values of [QPType].
const (
	RC = driver.RC
	UC = driver.UC
	UD = driver.UD
)

// The values of [QPState].
const (
	StateReset = driver.StateReset
	StateInit  = driver.StateInit
	StateRTR   = driver.StateRTR
	StateRTS   = driver.StateRTS
	StateSQD   = driver.StateSQD
	StateSQE   = driver.StateSQE
	StateError = driver.StateError
)

// The values of [MigrationState].
const (
	MigrationMigrated = driver.MigrationMigrated
	MigrationRearm    = driver.MigrationRearm
	MigrationArmed    = driver.MigrationArmed
)

// The values of [AttrMask].
const (
	AttrState              = driver.AttrState
	AttrCurrentState       = driver.AttrCurrentState
	AttrNotifyDrain        = driver.AttrNotifyDrain
	AttrAccess             = driver.AttrAccess
	AttrPKeyIndex          = driver.AttrPKeyIndex
	AttrPort               = driver.AttrPort
	AttrQKey               = driver.AttrQKey
	AttrPath               = driver.AttrPath
	AttrMTU                = driver.AttrMTU
	AttrTimeout            = driver.AttrTimeout
	AttrRetries            = driver.AttrRetries
	AttrRNRRetries         = driver.AttrRNRRetries
	AttrRecvPSN            = driver.AttrRecvPSN
	AttrInitiatorDepth     = driver.AttrInitiatorDepth
	AttrAltPath            = driver.AttrAltPath
	AttrRNRTimer           = driver.AttrRNRTimer
	AttrSendPSN            = driver.AttrSendPSN
	AttrResponderResources = driver.AttrResponderResources
	AttrMigration          = driver.AttrMigration
	AttrCap                = driver.AttrCap
	AttrRemoteQPN          = driver.AttrRemoteQPN
)

// The values of [Opcode].
const (
	OpWrite       = driver.OpWrite
	OpWriteImm    = driver.OpWriteImm
	OpSend        = driver.OpSend
	OpSendImm     = driver.OpSendImm
	OpRead        = driver.OpRead
	OpCompareSwap = driver.OpCompareSwap
	OpFetchAdd    = driver.OpFetchAdd
	OpLocalInv    = driver.OpLocalInv
	OpBindMW      = driver.OpBindMW
	OpSendInv     = driver.OpSendInv
)

// The values of [SRQAttrMask].
const (
	SRQAttrDepth = driver.SRQAttrDepth
	SRQAttrLimit = driver.SRQAttrLimit
)

const (
	// GRHLen is the number of bytes that a UD receive buffer sets aside before the payload.
	GRHLen = driver.GRHLen
	// MulticastQPN is the destination QP number of a multicast send.
	MulticastQPN = driver.MulticastQPN
)
