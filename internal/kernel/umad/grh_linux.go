package umad

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/mad/driver"
)

// rmppHeaderEnd is how much of a datagram the kernel reads before it makes the address.
const rmppHeaderEnd = 36

// requiresGRH reports whether an InfiniBand port sends only with a global route header, as
// a virtual function may. It is false while that cannot be told.
//
// The kernel says so neither in sysfs nor by netlink, and by verbs only to a driver of the
// device. So this tries an address without a GRH, and one with it.
func (d *device) requiresGRH(port uint8) bool {
	if d.ethernet(port) {
		return false
	}
	if required, ok := d.grhRequired.Load(port); ok {
		return required.(bool)
	}
	b, err := d.openOwn(driver.BindConfig{Port: port, Class: classPerformance, Version: 1})
	if err != nil {
		return false
	}
	defer b.file.Close() //nolint:errcheck // nothing was sent
	local := driver.Address{LID: 1, QPN: 1}
	global := driver.Address{LID: 1, QPN: 1, GID: d.firstGID(port)}
	switch {
	case b.takes(local):
		d.grhRequired.Store(port, false)
	case b.takes(global):
		d.grhRequired.Store(port, true)
		return true
	}
	return false
}

// takes reports whether the kernel accepts an address. It writes a datagram whose payload
// lies in a page that cannot be read, so nothing is ever sent. The kernel makes the address
// before it reads the payload: EFAULT means that it got that far.
func (b *binding) takes(addr driver.Address) bool {
	m := message{header: header{id: b.agent}}
	if b.address(&m.header, addr) != nil {
		return false
	}
	copy(m.data[:], []byte{1, classPerformance, 1, 1}) // a Get

	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer unix.Munmap(memory) //nolint:errcheck // it was mapped just now
	if unix.Mprotect(memory[page:], unix.PROT_NONE) != nil {
		return false
	}
	datagram := memory[page-headerSize-rmppHeaderEnd:][:headerSize+driver.Size]
	copy(datagram, m.bytes(rmppHeaderEnd))
	_, err = b.file.Write(datagram)
	return errors.Is(err, unix.EFAULT)
}
