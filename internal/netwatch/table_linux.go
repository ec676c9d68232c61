package netwatch

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// table holds the links that rtnetlink has told of, by index.
type table map[int]*entry

type entry struct {
	link Link // without Addrs
	// prefixes are the addresses. A link can have one twice, with two lengths.
	prefixes []netip.Prefix
}

// apply takes in a part of a dump, or a change. It ignores what it cannot read.
func (t table) apply(m *syscall.NetlinkMessage) {
	switch m.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		// A bridge tells of its ports in the same messages, with a family of its own.
		if len(m.Data) >= unix.SizeofIfInfomsg && m.Data[0] == unix.AF_UNSPEC {
			t.applyLink(m)
		}
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		if len(m.Data) >= unix.SizeofIfAddrmsg {
			t.applyAddr(m)
		}
	}
}

// applyLink reads a struct ifinfomsg and its attributes.
func (t table) applyLink(m *syscall.NetlinkMessage) {
	index := int(binary.NativeEndian.Uint32(m.Data[4:]))
	if m.Header.Type == unix.RTM_DELLINK {
		delete(t, index)
		return
	}
	if t[index] == nil {
		t[index] = &entry{link: Link{Index: index}}
	}
	link := &t[index].link
	flags := binary.NativeEndian.Uint32(m.Data[8:])
	link.Loopback = flags&unix.IFF_LOOPBACK != 0
	link.Up = flags&unix.IFF_UP != 0
	// IFF_RUNNING says the same, but up to a second later.
	link.Carrier = flags&unix.IFF_LOWER_UP != 0 && flags&unix.IFF_DORMANT == 0
	link.Enslaved = false
	attrs, _ := syscall.ParseNetlinkRouteAttr(m)
	for _, attr := range attrs {
		switch {
		case attr.Attr.Type == unix.IFLA_MASTER:
			link.Enslaved = true
		case attr.Attr.Type == unix.IFLA_IFNAME:
			link.Name = unix.ByteSliceToString(attr.Value)
		case attr.Attr.Type == unix.IFLA_MTU && len(attr.Value) == 4:
			link.MTU = int(binary.NativeEndian.Uint32(attr.Value))
		}
	}
}

// applyAddr reads a struct ifaddrmsg and its attributes.
func (t table) applyAddr(m *syscall.NetlinkMessage) {
	e := t[int(binary.NativeEndian.Uint32(m.Data[4:]))]
	var addr netip.Addr
	attrs, _ := syscall.ParseNetlinkRouteAttr(m)
	for _, attr := range attrs {
		// Where there are both, IFA_ADDRESS is the far end of a point-to-point link.
		if attr.Attr.Type == unix.IFA_LOCAL || attr.Attr.Type == unix.IFA_ADDRESS && !addr.IsValid() {
			addr, _ = netip.AddrFromSlice(attr.Value)
		}
	}
	if e == nil || !addr.IsValid() {
		return
	}
	prefix := netip.PrefixFrom(addr, int(m.Data[1]))
	flags := m.Data[2]
	tentative := flags&unix.IFA_F_TENTATIVE != 0 && flags&unix.IFA_F_OPTIMISTIC == 0
	switch {
	case m.Header.Type == unix.RTM_DELADDR || tentative:
		e.prefixes = slices.DeleteFunc(e.prefixes, func(p netip.Prefix) bool { return p == prefix })
	case !slices.Contains(e.prefixes, prefix):
		e.prefixes = append(e.prefixes, prefix)
	}
}

// links returns a copy of the table.
func (t table) links(s *socket) []Link {
	links := make([]Link, 0, len(t))
	for _, e := range t {
		link := e.link
		link.socket = s
		for _, prefix := range e.prefixes {
			if !slices.Contains(link.Addrs, prefix.Addr()) {
				link.Addrs = append(link.Addrs, prefix.Addr())
			}
		}
		links = append(links, link)
	}
	sortLinks(links)
	return links
}
