// Package udpport finds out who has a UDP port, from Linux's /proc.
//
//	if holder, ok := udpport.Local.Find(addr); ok {
//		err = fmt.Errorf("%w: %v has that port", err, holder)
//	}
package udpport

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/verbena/verbena/internal/termtext"
)

const rocePort = 4791

// System says where procfs and sysfs are.
type System struct{ Proc, Sysfs string }

// Local is the system that this process runs on.
var Local = System{Proc: "/proc", Sysfs: "/sys"}

// Holder is the owner of a socket.
type Holder struct {
	Addr    netip.AddrPort // what the socket is bound to
	RXE     bool           // it is the kernel's rdma_rxe
	UID     int
	PID     int    // 0 if no process that the caller may look into has the socket
	Process string // the name that it gave itself

	inode string
}

// String names the holder, safely for a terminal.
func (h Holder) String() string {
	if h.RXE {
		return "the kernel's rdma_rxe"
	}
	owner := "uid " + strconv.Itoa(h.UID)
	if u, err := user.LookupId(strconv.Itoa(h.UID)); err == nil {
		owner = "user " + termtext.Line(u.Username)
	}
	if h.PID == 0 {
		return "a process of " + owner
	}
	return fmt.Sprintf("process %s (PID %d) of %s", termtext.Line(h.Process), h.PID, owner)
}

// Find returns who has a socket that keeps others from binding addr, in the
// calling thread's network namespace.
func (s System) Find(addr netip.AddrPort) (Holder, bool) {
	want := addr.Addr().Unmap().WithZone("")
	sockets := s.bound(addr.Port())
	for _, conflicts := range []func(netip.Addr) bool{
		func(a netip.Addr) bool { return a == want },
		func(a netip.Addr) bool { return a.Is4() == want.Is4() && (a.IsUnspecified() || want.IsUnspecified()) },
		// An IPv6 wildcard takes IPv4 too, unless it has an option that /proc does not show.
		func(a netip.Addr) bool { return a == netip.IPv6Unspecified() || want == netip.IPv6Unspecified() },
	} {
		if i := slices.IndexFunc(sockets, func(h Holder) bool { return conflicts(h.Addr.Addr()) }); i >= 0 {
			return s.identify(sockets[i : i+1])[0], true
		}
	}
	return Holder{}, false
}

// Holders returns a holder of the port for each address on which it is taken.
func (s System) Holders(port uint16) []Holder {
	sockets := s.bound(port)
	slices.SortStableFunc(sockets, func(a, b Holder) int { return a.Addr.Compare(b.Addr) })
	return s.identify(slices.CompactFunc(sockets, func(a, b Holder) bool { return a.Addr == b.Addr }))
}

// bound lists the sockets on a port.
func (s System) bound(port uint16) (sockets []Holder) {
	const localField, uidField, inodeField = 1, 7, 9
	for _, table := range []string{"udp", "udp6"} {
		text, _ := os.ReadFile(filepath.Join(s.Proc, "thread-self/net", table)) // what cannot be read has no holder
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) <= inodeField {
				continue
			}
			addr := parseAddr(fields[localField])
			uid, err := strconv.Atoi(fields[uidField])
			if err == nil && addr.IsValid() && addr.Port() == port {
				sockets = append(sockets, Holder{Addr: addr, UID: uid, inode: fields[inodeField]})
			}
		}
	}
	return sockets
}

// parseAddr reads ADDRESS:PORT in hexadecimal. The address is printed as 32-bit
// words in the host's byte order.
func parseAddr(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	var raw []byte
	for ; len(words) >= 8; words = words[8:] {
		word, err := strconv.ParseUint(words[:8], 16, 32)
		if err != nil {
			return netip.AddrPort{}
		}
		raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
	}
	addr, ok := netip.AddrFromSlice(raw)
	port, err := strconv.ParseUint(portText, 16, 16)
	if !ok || err != nil {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}

// identify fills in who has the sockets.
func (s System) identify(sockets []Holder) []Holder {
	if len(sockets) == 0 {
		return nil
	}
	pids := s.socketOwners()
	_, err := os.Stat(filepath.Join(s.Sysfs, "module/rdma_rxe"))
	rxeLoaded := err == nil
	for i := range sockets {
		h := &sockets[i]
		h.PID = pids[h.inode]
		if h.PID != 0 {
			name, _ := os.ReadFile(filepath.Join(s.Proc, strconv.Itoa(h.PID), "comm")) // it may just have ended
			h.Process = strings.TrimSuffix(string(name), "\n")
			continue
		}
		// The kernel's socket looks like one of root's that no process has.
		h.RXE = rxeLoaded && h.UID == 0 && h.Addr.Port() == rocePort && h.Addr.Addr().IsUnspecified()
	}
	return sockets
}

// socketOwners returns a process for each socket's inode, as far as the caller may see.
func (s System) socketOwners() map[string]int {
	pids := map[string]int{}
	processes, _ := os.ReadDir(s.Proc)
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		dir := filepath.Join(s.Proc, process.Name(), "fd")
		descriptors, _ := os.ReadDir(dir)
		for _, fd := range descriptors {
			target, _ := os.Readlink(filepath.Join(dir, fd.Name()))
			if inode, ok := strings.CutPrefix(target, "socket:["); ok {
				pids[strings.TrimSuffix(inode, "]")] = pid
			}
		}
	}
	return pids
}
