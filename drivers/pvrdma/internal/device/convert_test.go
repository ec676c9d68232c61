package device_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/verbena/verbena/drivers/pvrdma/internal/device"
	"github.com/verbena/verbena/verbs/driver"
)

// values maps the device's numbers to the kernel's.
type values map[uint32]uint32

func alike(numbers ...uint32) values {
	v := values{}
	for _, n := range numbers {
		v[n] = n
	}
	return v
}

func (v values) and(more values) values {
	for d, k := range more {
		v[d] = k
	}
	return v
}

// checkEnum tries every value in both directions: those that are not listed must be unknown.
func checkEnum[V ~uint8 | ~uint32](e *device.Enum[V], want values) func(*testing.T) {
	return func(t *testing.T) {
		to, from := values{}, values{}
		for n := range uint32(1024) {
			if kernel, ok := e.FromDevice(n); ok {
				from[n] = uint32(kernel)
			}
			if d, ok := e.ToDevice(V(n)); ok {
				to[d] = uint32(V(n))
			}
		}
		assert.Equal(t, want, to, "to the device")
		assert.Equal(t, want, from, "from the device")
	}
}

func checkMask[V ~uint16 | ~uint32](m device.Mask[V], want uint32) func(*testing.T) {
	return func(t *testing.T) {
		for bit := uint32(1); bit != 0; bit <<= 1 {
			assert.Equal(t, bit&want, m.ToDevice(V(bit)), "%#x to the device", bit)
			assert.Equal(t, V(bit&want), m.FromDevice(bit), "%#x from the device", bit)
		}
	}
}

func TestConversions(t *testing.T) {
	t.Run("WC status", checkEnum(device.WCStatus, alike(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21)))
	t.Run("WR opcode", checkEnum(device.WROpcode, alike(0, 1, 2, 3, 4, 5, 6, 12, 13).and(values{7: 10, 8: 9, 9: 11, 10: 7, 11: 0x20, 15: 0x21})))
	t.Run("WC opcode", checkEnum(device.WCOpcode, alike(0, 1, 2, 3, 4, 5, 128, 129).and(values{7: 6, 8: 10, 9: 11, 10: 12})))
	t.Run("access", checkMask(device.Access, 0x7f))
	t.Run("send flags", checkMask(device.SendFlags, 0x1f))
	t.Run("WC flags", checkMask(device.WCFlags, 0xf))
}

func first[T any](v T, _ bool) T { return v }

func TestWhatTheOtherSideLacks(t *testing.T) {
	assert.Equal(t, uint32(16), first(device.WROpcode.ToDevice(driver.OpBindMW)))
	assert.Equal(t, driver.WCSend, first(device.WCOpcode.FromDevice(6)))
	assert.Equal(t, driver.StatusGeneral, first(device.WCStatus.FromDevice(256)), "not a success cut short")
}

func TestWCFlagsAreTheKernelsNotThoseOfLibibverbs(t *testing.T) {
	assert.Equal(t, driver.WCWithInv, device.WCFlags.FromDevice(4))
	assert.Equal(t, driver.WCChecksumOK, device.WCFlags.FromDevice(8))
}

func TestPageDirectory(t *testing.T) {
	size := uint64(device.PageSize)
	for offset, want := range map[uint64][2]uint64{0: {0, 0}, size - 1: {0, size - 1}, size: {1, 0}, 600*size + 64: {600, 64}} {
		page, within := device.Locate(offset)
		assert.Equal(t, want, [2]uint64{page, within})
		assert.Equal(t, offset, device.Offset(page, within))
	}
	assert.Equal(t, uint64(1), device.Pages(size, size))
	assert.Equal(t, uint64(2), device.Pages(size+1, size))
}
