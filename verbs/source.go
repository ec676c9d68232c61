package verbs

import (
	"fmt"
	"slices"

	"github.com/verbena/verbena/internal/gidtable"
)

// goneIndex is the index of a GID that its port no longer has.
const goneIndex = -1

// source is the local end of a QP's paths. An address can leave its port and
// return at another index, so a QP keeps to its GID and looks the index up.
type source struct {
	port uint8
	attr PortAttr
	gid  GIDEntry

	// wanted is the GID that the QP returns to whenever the port has it. Unless
	// the caller has chosen it, another may stand in.
	wanted GIDEntry
	chosen bool
	// open says that attr and gid may still change: the QP was reset or has no
	// GID, and has been given no path since.
	open bool
	// told says that Endpoint has given them out. The peer will connect by
	// those, so only another call of Endpoint may change them.
	told bool
	// gidChanges is the context's count from before gid was looked up.
	gidChanges uint64
}

// chooseSource picks what the caller left unset: the first active port, and the
// GID that is most likely to reach a peer.
func (c *Context) chooseSource(port uint8, gidIndex *int) (s source, err error) {
	s.port = port
	if port == 0 {
		s.port = 1
		for p := c.attr.Ports; p > 0 && c.attr.Ports > 1; p-- {
			if attr, err := c.QueryPort(p); err == nil && attr.State >= PortActive {
				s.port = p
			}
		}
	}
	s.attr, err = c.QueryPort(s.port)
	if err != nil {
		return s, err
	}
	s.gidChanges = c.gidChanges.Load()
	gids, err := c.QueryGIDs(s.port)
	if err != nil {
		return s, err
	}
	if gidIndex != nil {
		i := slices.IndexFunc(gids, func(e GIDEntry) bool { return e.Index == *gidIndex })
		if i < 0 {
			return s, fmt.Errorf("%w: GIDIndex %d is not in use on port %d; see Context.QueryGIDs", ErrInvalid, *gidIndex, s.port)
		}
		gids = gids[i : i+1]
	}
	s.gid = gidtable.Best(gids)
	s.wanted = s.gid
	s.chosen = gidIndex != nil
	s.open = s.gid.GID.IsZero()
	return s, nil
}

func (qp *QP) source() source {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	return qp.src
}

// replaceSource keeps the result of a look at the port, unless another call has
// changed the source meanwhile.
func (qp *QP) replaceSource(old, fresh source) {
	qp.mu.Lock()
	defer qp.mu.Unlock()
	if qp.src == old {
		qp.src = fresh
	}
}

// followGID returns the QP's source with the index that its GID has now.
func (qp *QP) followGID() source {
	old := qp.source()
	s := qp.obj.hca.lookAgain(old, old.open && !old.told)
	qp.replaceSource(old, s)
	return s
}

// tellSource brings an open source up to date, for Endpoint to give out.
func (qp *QP) tellSource() {
	if old := qp.source(); old.open {
		s := qp.obj.hca.lookAgain(old, true)
		s.told = !s.gid.GID.IsZero()
		qp.replaceSource(old, s)
	}
}

// lookAgain finds the index of a source's GID. With anew it also reads the port's
// attributes, and may take another GID. If the device does not answer, nothing
// changes: the call that uses the result will say why.
func (c *Context) lookAgain(s source, anew bool) source {
	changes := c.gidChanges.Load()
	gids, err := c.QueryGIDs(s.port)
	if err != nil {
		return s
	}
	s.gidChanges = changes
	if !anew {
		s.gid.Index = s.find(gids, s.gid).Index
		return s
	}
	if attr, err := c.QueryPort(s.port); err == nil {
		s.attr = attr
	}
	s.gid = s.find(gids, s.wanted)
	if s.gid.Index == goneIndex && !s.chosen && len(gids) > 0 {
		s.gid = gidtable.Best(gids)
	}
	return s
}

// find returns the entry that is now what want was, or want with goneIndex.
func (s *source) find(gids []GIDEntry, want GIDEntry) GIDEntry {
	if s.attr.LinkLayer != LinkEthernet {
		// Here the index stays, and the GID changes with the subnet's prefix.
		if i := slices.IndexFunc(gids, func(e GIDEntry) bool { return e.Index == want.Index }); i >= 0 {
			return gids[i]
		}
		return want
	}
	return findAddress(gids, want)
}

// findAddress is find for a port on Ethernet.
func findAddress(gids []GIDEntry, want GIDEntry) GIDEntry {
	found := want
	found.Index = goneIndex
	for _, e := range gids {
		switch {
		case e.GID != want.GID || e.Type != want.Type || e.GID.IsZero():
		case e == want:
			return e
		case e.Netdev == want.Netdev:
			found = e
		case found.Index == goneIndex && !e.GID.Addr().IsLinkLocalUnicast():
			found = e // the address has moved to another interface
		}
	}
	return found
}

// moved returns the source after a change of the QP's attributes.
func (c *Context) moved(s source, attr *QPAttr, mask AttrMask) source {
	port := s.port
	var index *int
	if mask&AttrPort != 0 {
		port = attr.Port
	}
	if mask&AttrPath != 0 && !attr.Path.GID.IsZero() {
		port = attr.Path.Port
		index = &attr.Path.GIDIndex
	}
	// A path by hand, on a source that is out of date, may name another GID by the same index.
	if port != s.port || index != nil && (*index != s.gid.Index || s.open) {
		other, err := c.chooseSource(port, index)
		switch {
		case err != nil:
		case port == s.port && other.gid.GID == s.gid.GID && other.gid.Type == s.gid.Type:
			s.gid = other.gid
		default:
			s = other
		}
	}
	switch {
	case attr.State == StateReset:
		s.open = true
		s.told = false
	case mask&AttrPath != 0:
		s.open = false
	}
	return s
}
