package device

import (
	"math/bits"

	"github.com/verbena/verbena/verbs/driver"
)

// Enum converts between the values of a kernel enumeration, which verbs shares,
// and the device's.
type Enum[V ~uint8 | ~uint32] struct {
	to, from [256]uint16 // the other side's value plus 1, or 0 for none
	// What a value that the other side lacks becomes.
	otherDevice uint32
	otherKernel V
}

// ToDevice returns the device's value, and whether the device has one.
func (e *Enum[V]) ToDevice(v V) (uint32, bool) {
	if uint32(v) < 256 && e.to[v] != 0 {
		return uint32(e.to[v] - 1), true
	}
	return e.otherDevice, false
}

// FromDevice returns the kernel's value, and whether the kernel has one.
func (e *Enum[V]) FromDevice(v uint32) (V, bool) {
	if v < 256 && e.from[v] != 0 {
		return V(e.from[v] - 1), true
	}
	return e.otherKernel, false
}

func (e *Enum[V]) pair(device uint8, kernel V) *Enum[V] {
	e.to[kernel], e.from[device] = uint16(device)+1, uint16(kernel)+1
	return e
}

func (e *Enum[V]) otherwise(device uint32, kernel V) *Enum[V] {
	e.otherDevice, e.otherKernel = device, kernel
	return e
}

// same returns an enumeration in which both sides have these values.
func same[V ~uint8 | ~uint32](values ...V) *Enum[V] {
	e := new(Enum[V])
	for _, v := range values {
		e.pair(uint8(v), v)
	}
	return e
}

func upTo[V ~uint8](last V) (values []V) {
	for v := range last + 1 {
		values = append(values, v)
	}
	return values
}

// Mask converts flags. Both sides have the same values, and the device only these.
type Mask[V ~uint16 | ~uint32] struct{ known uint32 }

// ToDevice drops the flags that the device does not know.
func (m Mask[V]) ToDevice(v V) uint32 { return uint32(v) & m.known }

// FromDevice drops the bits that mean nothing.
func (m Mask[V]) FromDevice(v uint32) V { return V(v & m.known) }

// The kernel's operations that verbs has no name for.
const (
	OpLSO               driver.Opcode = 10
	OpReadInv           driver.Opcode = 11
	OpMaskedCompareSwap driver.Opcode = 12
	OpMaskedFetchAdd    driver.Opcode = 13
	OpRegMR             driver.Opcode = 0x20
	OpRegIntegrityMR    driver.Opcode = 0x21

	WCRegMR             driver.WCOpcode = 10
	WCMaskedCompareSwap driver.WCOpcode = 11
	WCMaskedFetchAdd    driver.WCOpcode = 12
)

// WRError is the device's opcode for an operation that it does not have.
const WRError = 16

// The conversions that the driver makes. The kernel makes the others.
var (
	WROpcode = same(append(upTo(driver.OpFetchAdd), OpMaskedCompareSwap, OpMaskedFetchAdd)...).
			pair(7, OpLSO).pair(8, driver.OpSendInv).pair(9, OpReadInv).pair(10, driver.OpLocalInv).
			pair(11, OpRegMR).pair(15, OpRegIntegrityMR).otherwise(WRError, 0)
	WCOpcode = same(append(upTo(driver.WCBindMW), driver.WCRecv, driver.WCRecvWriteImm)...).
			pair(7, driver.WCLocalInv).pair(8, WCRegMR).pair(9, WCMaskedCompareSwap).pair(10, WCMaskedFetchAdd).
			otherwise(0, driver.WCSend)
	WCStatus = same(upTo(driver.StatusGeneral)...).otherwise(uint32(driver.StatusGeneral), driver.StatusGeneral)

	Access    = Mask[driver.Access]{0x7f}
	SendFlags = Mask[driver.SendFlags]{0x1f}
	// WCFlags leaves out the three flags for fields that a driver.WC lacks.
	WCFlags = Mask[driver.WCFlags]{0xf}
)

// Immediate converts immediate data to and from the device's byte order, on a
// little-endian host.
func Immediate(v uint32) uint32 { return bits.ReverseBytes32(v) }
