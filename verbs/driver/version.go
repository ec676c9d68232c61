package driver

import "github.com/verbena/verbena/iface"

const (
	version10 iface.Version = 0x0100
	version11 iface.Version = 0x0101
)

// Known holds the opcodes and flags that a version of the interface defines. A
// driver is given no others, and is not believed if it advertises others.
type Known struct {
	_         struct{}
	Opcodes   OpcodeSet
	SendFlags SendFlags
	Access    Access
	Features  Features
}

// KnownTo returns what a driver of that version knows.
func KnownTo(version iface.Version) Known {
	known := Known{
		Opcodes:   opcodesWhere(func(op opcodeInfo) bool { return op.since <= version }),
		SendFlags: FlagFence | FlagSignaled | FlagSolicited | FlagInline,
		Access:    LocalWrite | RemoteAccess | WindowBind | ZeroBased | OnDemand | RelaxedOrdering,
		Features:  FeatureRC | FeatureUC | FeatureUD | FeatureRegister | FeatureDMABuf | FeatureResizeCQ | FeatureSQD,
	}
	if version >= version11 {
		known.Features |= FeatureProbes | FeatureIWARP | FeatureReregister | FeatureRedirect | FeatureChecksRequests | FeatureTimestamps
	}
	return known
}

// limitToVersion keeps a driver from advertising what came after the version that
// it states. One that was written for 1.0 and lists Transport.Opcodes, say, has no
// atomic write for being compiled again.
func limitToVersion(table *Table, version iface.Version) {
	known := KnownTo(version)
	queryDevice := table.QueryDevice
	table.QueryDevice = func(hca Handle) (DeviceAttr, error) {
		attr, err := queryDevice(hca)
		attr.Opcodes &= known.Opcodes
		attr.Features &= known.Features
		if version < version11 {
			attr.PCIAddress = ""
			attr.OnDemand = OnDemandCaps{}
		}
		if attr.PCIAddress == "" {
			attr.NUMANode = -1
		}
		return attr, err
	}
}
