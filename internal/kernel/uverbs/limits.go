package uverbs

import (
	"errors"
	"fmt"
	"math"

	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// Limits checks arguments against a device's attributes. The kernel answers
// most mistakes with a bare EINVAL, and cuts some values short without a word.
type Limits struct {
	Attr driver.DeviceAttr
	// Ports holds what each port was when the context was opened, port 1 first.
	Ports []driver.PortAttr
}

// ReadPorts fills in Ports, once Attr is set.
func (l *Limits) ReadPorts(query func(port uint8) (driver.PortAttr, error)) error {
	for i := range l.Attr.Ports {
		port, err := query(i + 1)
		if err != nil {
			return fmt.Errorf("query port %d: %w", i+1, err)
		}
		l.Ports = append(l.Ports, port)
	}
	return nil
}

// bound is a value that must lie from least to most.
type bound struct {
	name               string
	value, least, most int
}

// within returns over for a value that is too large.
func within(over error, bounds ...bound) error {
	for _, b := range bounds {
		if b.value < b.least {
			return fmt.Errorf("%w: %s is %d, and the least is %d", driver.ErrInvalid, b.name, b.value, b.least)
		}
		if b.value > b.most {
			return fmt.Errorf("%w: %s is %d, and the most is %d", over, b.name, b.value, b.most)
		}
	}
	return nil
}

// CheckPort checks a port number.
func (l *Limits) CheckPort(port uint8) error {
	return within(driver.ErrInvalid, bound{"Port", int(port), 1, int(l.Attr.Ports)})
}

// CheckPKey checks an index into a port's partition table.
func (l *Limits) CheckPKey(port uint8, index int) error {
	if err := l.CheckPort(port); err != nil {
		return err
	}
	return within(driver.ErrInvalid, bound{"PKeyIndex", index, 0, l.Ports[port-1].PKeyTableLen - 1})
}

// CheckPath checks the path of a QP or an address handle.
func (l *Limits) CheckPath(path *driver.AHAttr) error {
	if err := l.CheckPort(path.Port); err != nil {
		return err
	}
	const roceUDPPort = 4791
	port := &l.Ports[path.Port-1]
	switch {
	case path.UDPPort != 0 && path.UDPPort != roceUDPPort:
		return fmt.Errorf("UDPPort is %d, and a kernel device sends only to %d: %w", path.UDPPort, roceUDPPort, errors.ErrUnsupported)
	case path.GID.IsZero() && (port.LinkLayer == driver.LinkEthernet || port.GRHRequired):
		return fmt.Errorf("%w: the path has no GID, and port %d is addressed by GID", driver.ErrInvalid, path.Port)
	case path.GID.IsZero():
		return within(driver.ErrInvalid, bound{"ServiceLevel", int(path.ServiceLevel), 0, 15})
	}
	return within(driver.ErrInvalid,
		bound{"ServiceLevel", int(path.ServiceLevel), 0, 15},
		bound{"GIDIndex", path.GIDIndex, 0, min(port.GIDTableLen-1, math.MaxUint8)}, // the ABI has a byte for it
		bound{"FlowLabel", int(path.FlowLabel), 0, 1<<20 - 1})
}

// CheckMR checks a region to register.
func (l *Limits) CheckMR(config *driver.MRConfig) error {
	switch {
	case config.Kind > driver.MemoryDMABuf, config.Kind == driver.MemoryDMABuf && l.Attr.Features&driver.FeatureDMABuf == 0:
		return fmt.Errorf("memory of kind %v: %w", config.Kind, errors.ErrUnsupported)
	case config.Length > l.Attr.MaxMRSize:
		return fmt.Errorf("%w: Length is %d, and the most is %d", driver.ErrLimit, config.Length, l.Attr.MaxMRSize)
	case config.Length > 0 && config.IOVA+config.Length-1 < config.IOVA:
		return fmt.Errorf("%w: %d bytes from IOVA %#x pass the end of the address space", driver.ErrInvalid, config.Length, config.IOVA)
	case config.Access&driver.ZeroBased != 0:
		return fmt.Errorf("the kernel needs a ZeroBased region to start a page: %w", errors.ErrUnsupported)
	}
	return config.Access.CheckRegion()
}

// CheckMW checks the type of a window.
func (l *Limits) CheckMW(kind driver.MWType) error {
	switch {
	case kind != driver.MWType1 && kind != driver.MWType2:
		return fmt.Errorf("%w: window type %d", driver.ErrInvalid, kind)
	case l.Attr.MaxMW == 0:
		return fmt.Errorf("the device has no memory windows: %w", errors.ErrUnsupported)
	}
	return nil
}

// CheckCQ checks a CQ to create.
func (l *Limits) CheckCQ(config driver.CQConfig) error {
	if err := within(driver.ErrInvalid, bound{"Vector", config.Vector, 0, l.Attr.CompletionVectors - 1}); err != nil {
		return err
	}
	return within(driver.ErrLimit, bound{"Depth", config.Depth, 1, l.Attr.MaxCQDepth})
}

// CheckSRQ checks an SRQ to create.
func (l *Limits) CheckSRQ(config driver.SRQConfig) error {
	if l.Attr.MaxSRQ == 0 {
		return fmt.Errorf("the device has no SRQs: %w", errors.ErrUnsupported)
	}
	return within(driver.ErrLimit, bound{"Depth", config.Depth, 1, l.Attr.MaxSRQDepth}, bound{"MaxSGE", config.MaxSGE, 0, l.Attr.MaxSRQSGE})
}

// CheckModifySRQ checks a change of an SRQ of that depth.
func (l *Limits) CheckModifySRQ(depth int, attr driver.SRQAttr, mask driver.SRQAttrMask) error {
	if unknown := mask &^ (driver.SRQAttrDepth | driver.SRQAttrLimit); unknown != 0 {
		return fmt.Errorf("SRQ attributes %v: %w", unknown, errors.ErrUnsupported)
	}
	if mask&driver.SRQAttrDepth != 0 {
		if l.Attr.Caps&driver.DeviceResizeSRQ == 0 {
			return fmt.Errorf("the device cannot resize an SRQ: %w", errors.ErrUnsupported)
		}
		if err := within(driver.ErrLimit, bound{"Depth", attr.Depth, 1, l.Attr.MaxSRQDepth}); err != nil {
			return err
		}
		depth = attr.Depth
	}
	if mask&driver.SRQAttrLimit != 0 {
		return within(driver.ErrInvalid, bound{"Limit", attr.Limit, 0, depth})
	}
	return nil
}

// maxInline keeps the kernel's arithmetic in range. A device may grant more than its MaxInline.
const maxInline = 1 << 16

// CheckQP checks a QP to create, clears the sizes of the queues that it does not
// have, and returns the rules of its type. XRC types are legal only if viaXRC.
func (l *Limits) CheckQP(config *driver.QPConfig, viaXRC bool) (transport driver.Transport, err error) {
	needs := map[driver.QPType]driver.Features{driver.RC: driver.FeatureRC, driver.UC: driver.FeatureUC, driver.UD: driver.FeatureUD}
	switch {
	case viaXRC && config.Type == xrc.TypeRecv:
		config.Cap = driver.QPCap{}
		return xrc.RecvTransport(), nil
	case viaXRC && config.Type == xrc.TypeSend:
		transport = xrc.SendTransport()
	case l.Attr.Features&needs[config.Type] == 0:
		return transport, fmt.Errorf("the device has no QPs of type %v: %w", config.Type, errors.ErrUnsupported)
	default:
		transport, _ = config.Type.Transport() // one of the three
		transport.IWARP = l.Attr.Features&driver.FeatureIWARP != 0
	}
	size := &config.Cap
	if config.SRQ != nil || config.Type == xrc.TypeSend {
		size.RecvDepth, size.RecvSGE = 0, 0
	}
	return transport, within(driver.ErrLimit,
		bound{"SendDepth", size.SendDepth, 0, l.Attr.MaxQPDepth}, bound{"RecvDepth", size.RecvDepth, 0, l.Attr.MaxQPDepth},
		bound{"SendSGE", size.SendSGE, 0, l.Attr.MaxSGE}, bound{"RecvSGE", size.RecvSGE, 0, l.Attr.MaxSGE},
		bound{"Inline", size.Inline, 0, maxInline})
}

// CreateQPError explains why a QP that passed CheckQP was refused.
func (l *Limits) CreateQPError(err error, config *driver.QPConfig) error {
	if config.Cap.Inline > l.Attr.MaxInline && errors.Is(err, driver.ErrInvalid) {
		return fmt.Errorf("%w: Inline is %d, and the device is sure to grant only %d: %w", driver.ErrLimit, config.Cap.Inline, l.Attr.MaxInline, err)
	}
	return err
}

// Tracker follows the state of one QP, so that checking a change seldom costs a command.
type Tracker struct {
	Transport driver.Transport
	State     driver.QPState // as last set or seen
	Port      uint8
}

// Modified records a change that the device has accepted.
func (t *Tracker) Modified(attr *driver.QPAttr, mask driver.AttrMask) {
	if mask&driver.AttrState != 0 {
		t.State = attr.State
	}
	if mask&driver.AttrPort != 0 {
		t.Port = attr.Port
	}
}

// Complete returns what a query has answered in the terms of the table. iWARP has one
// idle state for RESET and INIT, two more on the way to ERR, and no port. For the
// attributes that it lacks, siw answers with whatever was in the kernel's memory.
func (t *Tracker) Complete(attr driver.QPAttr) driver.QPAttr {
	if !t.Transport.IWARP {
		return attr
	}
	switch attr.State {
	case driver.StateReset, driver.StateInit:
		attr.State = t.State
	case driver.StateSQD, driver.StateSQE:
		attr.State = driver.StateError
	default:
	}
	return driver.QPAttr{
		State: attr.State, CurrentState: attr.State, Port: t.Port, Cap: attr.Cap, Access: attr.Access, MTU: attr.MTU,
		InitiatorDepth: attr.InitiatorDepth, ResponderResources: attr.ResponderResources,
	}
}

// CheckModify checks a change of a QP. It calls query before it refuses a move,
// since a QP also changes state by itself.
func (l *Limits) CheckModify(t *Tracker, attr *driver.QPAttr, mask driver.AttrMask, query func() (driver.QPAttr, error)) error {
	if t.Transport.IWARP || t.Transport.CheckModify(t.State, attr, mask) != nil {
		now, err := query()
		if err != nil {
			return err
		}
		t.State, t.Port = now.State, now.Port
		if err := t.Transport.CheckModify(t.State, attr, mask); err != nil {
			return err
		}
	}
	port := t.Port
	if mask&driver.AttrPort != 0 {
		port = attr.Port
	}
	for _, c := range []struct {
		bit   driver.AttrMask
		check func() error
	}{
		{driver.AttrPort, func() error { return l.CheckPort(port) }},
		{driver.AttrPKeyIndex, func() error {
			if t.Transport.IWARP { // it has no table
				return within(driver.ErrInvalid, bound{"PKeyIndex", int(attr.PKeyIndex), 0, 0})
			}
			return l.CheckPKey(max(port, 1), int(attr.PKeyIndex))
		}},
		{driver.AttrPath, func() error { return l.CheckPath(&attr.Path) }},
		{driver.AttrAltPath, func() error { return l.CheckPath(&attr.AltPath) }},
		{driver.AttrInitiatorDepth, func() error {
			return within(driver.ErrLimit, bound{"InitiatorDepth", int(attr.InitiatorDepth), 0, l.Attr.MaxInitiatorDepth})
		}},
		{driver.AttrResponderResources, func() error {
			return within(driver.ErrLimit, bound{"ResponderResources", int(attr.ResponderResources), 0, l.Attr.MaxResponderResources})
		}},
	} {
		if mask&c.bit != 0 {
			if err := c.check(); err != nil {
				return err
			}
		}
	}
	return nil
}

// CheckMulticast checks that a QP of that type can be in the group.
func CheckMulticast(kind driver.QPType, group driver.GID) error {
	switch {
	case kind != driver.UD:
		return fmt.Errorf("%w: only a UD QP can be in a multicast group", driver.ErrInvalid)
	case !group.Addr().IsMulticast():
		return fmt.Errorf("%w: %v is not a multicast GID", driver.ErrInvalid, group.Addr())
	}
	return nil
}

// AllAttrs asks a query for every attribute of a QP.
const AllAttrs = driver.AttrRemoteQPN<<1 - 1
