package verbs

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

const defaultHopLimit = 64

// checkPath finds the usual mistakes in a path, which a device would answer
// with a bare EINVAL, or with silence on the wire. On Ethernet it returns the
// local address that the path names.
func (c *Context) checkPath(field string, path *AHAttr) (GIDEntry, error) {
	if err := c.checkPathRanges(field, path); err != nil {
		return GIDEntry{}, err
	}
	port, err := c.table.QueryPort(c.obj.handle, path.Port)
	switch {
	case err != nil:
		return GIDEntry{}, err
	case path.GID.IsZero() && (port.LinkLayer == LinkEthernet || port.GRHRequired):
		return GIDEntry{}, fmt.Errorf("%w: %sGID is unset, and port %d addresses peers by GID, not by LID", ErrInvalid, field, path.Port)
	case path.GID.IsZero():
		return GIDEntry{}, nil
	}
	local, err := c.checkPathSource(field, path)
	if port.LinkLayer != LinkEthernet {
		return GIDEntry{}, err
	}
	return local, err
}

func (c *Context) checkPathRanges(field string, path *AHAttr) error {
	switch {
	case path.Port == 0 || path.Port > c.attr.Ports:
		return fmt.Errorf("%w: %sPort is %d, and the device has ports 1 to %d", ErrInvalid, field, path.Port, c.attr.Ports)
	case path.ServiceLevel > 15:
		return fmt.Errorf("%w: %sServiceLevel is %d, and the largest is 15", ErrInvalid, field, path.ServiceLevel)
	case path.FlowLabel >= 1<<20:
		return fmt.Errorf("%w: %sFlowLabel %#x has more than 20 bits", ErrInvalid, field, path.FlowLabel)
	}
	return nil
}

func (c *Context) checkPathSource(field string, path *AHAttr) (GIDEntry, error) {
	gids, err := c.table.QueryGIDs(c.obj.handle, path.Port)
	if err != nil {
		return GIDEntry{}, err
	}
	i := slices.IndexFunc(gids, func(e GIDEntry) bool { return e.Index == path.GIDIndex })
	if path.GIDIndex == goneIndex {
		return GIDEntry{}, fmt.Errorf("%w: %sGIDIndex is %d, since the QP's address is gone from port %d; EventGIDChange tells when it returns",
			ErrInvalid, field, goneIndex, path.Port)
	}
	if i < 0 {
		return GIDEntry{}, fmt.Errorf("%w: %sGIDIndex %d is not in use on port %d; see Context.QueryGIDs", ErrInvalid, field, path.GIDIndex, path.Port)
	}
	if local, remote := gids[i].GID.Addr(), path.GID.Addr(); gids[i].Type == GIDRoCEv2 && local.Is4() != remote.Is4() {
		return GIDEntry{}, fmt.Errorf("%w: %sGID %v and the local GID %v (index %d) are of different IP versions; choose another GIDIndex",
			ErrInvalid, field, remote, local, path.GIDIndex)
	}
	return gids[i], nil
}

// PathTo returns the path from the QP's port and GID to a peer, or to a
// multicast group given as an Endpoint's GID and LID. It has the index that the
// QP's GID has now, or -1 while the port lacks that GID.
func (qp *QP) PathTo(peer Endpoint) AHAttr {
	s := qp.followGID()
	path := AHAttr{Port: s.port}
	if s.attr.LinkLayer == LinkEthernet {
		// Some Ethernet ports report a LID. It means nothing.
		path.UDPPort = peer.UDPPort
	} else {
		path.LID = peer.LID
		sameSubnet := [8]byte(peer.GID[:8]) == [8]byte(s.gid.GID[:8])
		if peer.GID.IsZero() || peer.LID != 0 && sameSubnet && !s.attr.GRHRequired {
			return path
		}
	}
	path.GID, path.GIDIndex, path.HopLimit = peer.GID, s.gid.Index, defaultHopLimit
	return path
}

// PathFrom returns the path back to the sender of a UD message, from its
// completion and its receive buffer.
func (qp *QP) PathFrom(wc WC, buf []byte) (AHAttr, error) {
	s := qp.source()
	if s.gidChanges != qp.obj.hca.gidChanges.Load() {
		s = qp.followGID() // which is too slow for each message
	}
	return qp.obj.hca.pathFrom(&s, wc, buf)
}

// PathFrom is [QP.PathFrom] for a caller who knows only the port. It is slower, since
// it asks the device for the port's GIDs.
func (c *Context) PathFrom(port uint8, wc WC, buf []byte) (AHAttr, error) {
	s, err := c.chooseSource(port, nil)
	if err != nil {
		return AHAttr{}, err
	}
	return c.pathFrom(&s, wc, buf)
}

func (c *Context) pathFrom(s *source, wc WC, buf []byte) (AHAttr, error) {
	path := AHAttr{Port: s.port, LID: wc.SrcLID, ServiceLevel: wc.ServiceLevel, PathBits: wc.PathBits, UDPPort: wc.SrcUDPPort}
	if wc.Flags&WCWithGRH == 0 {
		return path, nil
	}
	if len(buf) < GRHLen {
		return AHAttr{}, failed("PathFrom", fmt.Errorf("%w: the buffer has %d bytes, and the header alone has %d", ErrInvalid, len(buf), GRHLen))
	}
	var local GID
	if ip := buf[GRHLen-20 : GRHLen]; s.attr.LinkLayer == LinkEthernet && isIPv4Header(ip, buf[0]>>4 == 6) {
		path.TrafficClass = ip[1]
		path.GID, local = netip.AddrFrom4([4]byte(ip[12:])).As16(), netip.AddrFrom4([4]byte(ip[16:])).As16()
	} else {
		word := binary.BigEndian.Uint32(buf)
		path.TrafficClass, path.FlowLabel = uint8(word>>20), word&0xfffff
		path.GID, local = GID(buf[8:]), GID(buf[24:])
	}
	path.GIDIndex, path.HopLimit = s.gid.Index, defaultHopLimit
	if local == s.gid.GID {
		return path, nil
	}
	gids, err := c.QueryGIDs(s.port)
	if i := slices.IndexFunc(gids, func(e GIDEntry) bool { return e.GID == local && e.Type == s.gid.Type }); i >= 0 {
		path.GIDIndex = gids[i].Index
	}
	return path, err
}

// isIPv4Header tells the two forms of a RoCE v2 GRH apart. The bytes before an
// IPv4 header are undefined, so where they could start an IPv6 header, the
// checksum decides.
func isIPv4Header(ip []byte, couldBeIPv6 bool) bool {
	var sum uint32
	for i := 0; i < len(ip); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(ip[i:]))
	}
	return ip[0] == 0x45 && (!couldBeIPv6 || sum%0xffff == 0)
}
