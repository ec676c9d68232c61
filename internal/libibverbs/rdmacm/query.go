//go:build linux

package rdmacm

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"syscall"
	"unsafe"

	"github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/xrc"
)

// What Linux puts into a path record on RoCE.
const (
	selectorExactly = 2
	packetLifetime  = 16
	defaultHopLimit = 64
)

// PortInLID as the path bits of an address says that its LID is the peer's UDP port. A
// struct ibv_ah_attr has no other place for that, RoCE has no LIDs, and no port has 8 path bits.
const PortInLID = 0xff

func (s *Service) ahAttrOf(path verbs.AHAttr) ahAttr {
	a := ahAttr{LID: path.LID, ServiceLevel: path.ServiceLevel, PathBits: path.PathBits, Rate: path.StaticRate, Port: path.Port}
	if path.GID != (verbs.GID{}) {
		a.IsGlobal = 1
		a.GID, a.GIDIndex = path.GID, uint8(path.GIDIndex)
		a.HopLimit, a.TrafficClass = path.HopLimit, path.TrafficClass
		a.FlowLabel = path.FlowLabel
	}
	if path.UDPPort != s.device.UDPPort && !path.GID.Addr().IsMulticast() {
		a.LID, a.PathBits = path.UDPPort, PortInLID
	}
	return a
}

func (s *Service) setDestination(p *udParam, attr verbs.QPAttr) {
	p.QPN, p.QKey = attr.RemoteQPN, attr.QKey
	p.Path = s.ahAttrOf(attr.Path)
}

func (s *Service) queryRoute(r request, cmd *idCmd) error {
	if r.room < int(unsafe.Offsetof(routeResp{}.DeviceIndex)) {
		return syscall.ENOSPC
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	// With no index, librdmacm finds the device by its GUID.
	resp := routeResp{Source: sockaddrOf(i.local), Destination: sockaddrOf(i.remote), Port: i.port, DeviceIndex: math.MaxUint32}
	if i.port != 0 {
		binary.BigEndian.PutUint64(resp.NodeGUID[:], uint64(s.device.GUID))
		resp.Path, err = s.pathRecord(i)
		if err != nil {
			return withErrno(err)
		}
	}
	if i.state >= routeResolved {
		resp.Paths = 1
	}
	return s.memory.Write(cmd.Response, r.fit(bytesOf(&resp)))
}

// pathRecord describes the way to the peer. The table tells it only with the peer's
// message, so until then it is made of the port's attributes and the addresses.
func (s *Service) pathRecord(i *id) (record pathRecord, err error) {
	port, err := s.device.Context.QueryPort(i.port)
	if err != nil {
		return record, err
	}
	gids, err := s.device.Context.QueryGIDs(i.port)
	if err != nil {
		return record, err
	}
	pkey, err := s.device.Context.QueryPKey(i.port, int(i.pkeyIndex))
	if err != nil {
		return record, err
	}
	path := i.attr.Path
	if path.Port == 0 {
		path.HopLimit = defaultHopLimit
		if i.remote.IsValid() {
			path.GID = verbs.GIDFromAddr(i.remote.Addr())
		}
		if i.options.trafficClass != nil {
			path.TrafficClass = *i.options.trafficClass
		}
	}
	record = pathRecord{
		RemoteGID: path.GID, Reversible: 1, Paths: 1,
		HopLimit: path.HopLimit, TrafficClass: path.TrafficClass, ServiceLevel: path.ServiceLevel,
		MTUSelector: selectorExactly, MTU: uint32(cmp.Or(i.attr.MTU, port.ActiveMTU)),
		RateSelector: selectorExactly, Rate: path.StaticRate,
		LifetimeSelector: selectorExactly, Lifetime: packetLifetime,
	}
	// Where no GID is made of the address, as on loopback and InfiniBand, the first is the port's own.
	own := slices.IndexFunc(gids, func(e verbs.GIDEntry) bool { return e.GID == verbs.GIDFromAddr(i.local.Addr()) })
	if len(gids) > 0 {
		record.LocalGID = gids[max(own, 0)].GID
	}
	binary.BigEndian.PutUint16(record.RemoteLID[:], path.LID)
	binary.BigEndian.PutUint16(record.LocalLID[:], port.LID)
	binary.BigEndian.PutUint32(record.FlowLabel[:], path.FlowLabel)
	binary.BigEndian.PutUint16(record.PKey[:], pkey)
	return record, nil
}

// initQPAttr tells what a QP needs to move to a state. The bits of masks and of access
// rights in verbs are those of the kernel.
func (s *Service) initQPAttr(r request, cmd *idCmd) error {
	if r.room < len(bytesOf(new(qpAttrResp))) {
		return syscall.ENOSPC
	}
	i, err := s.find(r, cmd.ID)
	if err != nil {
		return err
	}
	if i.port == 0 || cmd.Arg > uint32(verbs.StateError) {
		return syscall.EINVAL
	}
	resp := qpAttrResp{State: cmd.Arg, Port: i.port, PKeyIndex: i.pkeyIndex}
	mask := verbs.AttrPKeyIndex | verbs.AttrPort
	switch state := verbs.QPState(cmd.Arg); {
	case i.isDatagram():
		mask |= verbs.AttrQKey
		resp.QKey = driver.QKey
	case i.state < connecting && i.state != listening:
		mask |= verbs.AttrAccess
	case i.state == listening || i.state > established:
		return syscall.EINVAL
	case state == verbs.StateInit:
		mask |= verbs.AttrAccess
		resp.Access = uint32(i.access())
	case state == verbs.StateRTR && i.state != connecting:
		mask = i.attrForRTR(&resp)
		resp.Path = s.ahAttrOf(i.attr.Path)
	case state == verbs.StateRTS && i.state != connecting:
		mask = i.attrForRTS(&resp)
	default:
		return syscall.EINVAL
	}
	resp.Mask = uint32(mask | verbs.AttrState)
	return s.memory.Write(cmd.Response, bytesOf(&resp))
}

func (i *id) access() verbs.Access {
	if i.attr.ResponderResources == 0 {
		return verbs.RemoteWrite
	}
	return verbs.RemoteWrite | verbs.RemoteRead | verbs.RemoteAtomic
}

// attrForRTR leaves the RNR timer at 0, which is 655 ms, as Linux does.
func (i *id) attrForRTR(resp *qpAttrResp) verbs.AttrMask {
	mask := verbs.AttrPath | verbs.AttrMTU | verbs.AttrRemoteQPN | verbs.AttrRecvPSN
	resp.MTU = uint32(i.attr.MTU)
	resp.RemoteQPN, resp.RecvPSN = i.attr.RemoteQPN, i.attr.RecvPSN
	if i.qpType == verbs.RC || i.qpType == xrc.TypeRecv {
		mask |= verbs.AttrResponderResources | verbs.AttrRNRTimer
		resp.ResponderResources = i.attr.ResponderResources
	}
	return mask
}

func (i *id) attrForRTS(resp *qpAttrResp) verbs.AttrMask {
	mask := verbs.AttrSendPSN
	resp.SendPSN = i.attr.SendPSN
	if i.qpType == verbs.UC {
		return mask
	}
	mask |= verbs.AttrTimeout
	resp.Timeout = *cmp.Or(i.options.timeout, &i.attr.Timeout)
	if i.qpType != xrc.TypeRecv {
		mask |= verbs.AttrRetries | verbs.AttrRNRRetries | verbs.AttrInitiatorDepth
		resp.Retries, resp.RNRRetries = i.attr.Retries, i.attr.RNRRetries
		resp.InitiatorDepth = i.attr.InitiatorDepth
	}
	return mask
}
