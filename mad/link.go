package mad

import (
	"github.com/verbena/verbena/internal/names"
	verbs "github.com/verbena/verbena/verbs/driver"
)

// These are the same types as in verbs, which has all their constants.
type (
	// PortState is the logical state of a port.
	PortState = verbs.PortState
	// PhysicalState is the state of a port's link.
	PhysicalState = verbs.PhysicalState
	// LinkLayer is the kind of network that a port is on.
	LinkLayer = verbs.LinkLayer
	// LinkWidth is the number of lanes of a link, encoded.
	LinkWidth = verbs.LinkWidth
	// LinkSpeed is the speed of one lane, encoded.
	LinkSpeed = verbs.LinkSpeed
	// PortCaps2 is the second capability mask of a port. Unlike the first, it
	// means the same in PortInfo as in verbs.
	PortCaps2 = verbs.PortCaps2
	// MTU is the largest payload of a packet, encoded.
	MTU = verbs.MTU
)

// The states and link layers that management code most often tests for.
const (
	PortDown       = verbs.PortDown
	PortInit       = verbs.PortInit
	PortArmed      = verbs.PortArmed
	PortActive     = verbs.PortActive
	PhysicalLinkUp = verbs.PhysicalLinkUp
	LinkInfiniBand = verbs.LinkInfiniBand
	LinkEthernet   = verbs.LinkEthernet
)

// WidthMask is a set of link widths. Its bits are the values of LinkWidth.
type WidthMask uint8

// SpeedMask is a set of the first link speeds: SDR, DDR and QDR from bit 0.
type SpeedMask uint8

// ExtSpeedMask is a set of extended link speeds: FDR, EDR, HDR and NDR from bit 0.
type ExtSpeedMask uint8

// Ext2SpeedMask is a set of the link speeds after those. Bit 1 is XDR.
type Ext2SpeedMask uint8

var (
	widths     = map[WidthMask]LinkWidth{1: verbs.Width1X, 2: verbs.Width4X, 4: verbs.Width8X, 8: verbs.Width12X, 16: verbs.Width2X}
	speeds     = map[SpeedMask]LinkSpeed{1: verbs.SpeedSDR, 2: verbs.SpeedDDR, 4: verbs.SpeedQDR}
	extSpeeds  = map[ExtSpeedMask]LinkSpeed{1: verbs.SpeedFDR, 2: verbs.SpeedEDR, 4: verbs.SpeedHDR, 8: verbs.SpeedNDR}
	ext2Speeds = map[Ext2SpeedMask]LinkSpeed{2: verbs.SpeedXDR}
)

func (m WidthMask) String() string     { return maskString(m, widths) }
func (m SpeedMask) String() string     { return maskString(m, speeds) }
func (m ExtSpeedMask) String() string  { return maskString(m, extSpeeds) }
func (m Ext2SpeedMask) String() string { return maskString(m, ext2Speeds) }

func maskString[M ~uint8, V interface{ String() string }](mask M, values map[M]V) string {
	bits := make(map[M]string, len(values))
	for bit, value := range values {
		bits[bit] = value.String()
	}
	return names.Mask(mask, bits)
}
