package driver_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs/driver"
)

func TestIdentity(t *testing.T) {
	assert.Equal(t, "f0ebae86-edb5-4b40-a10a-44d5db3b964e verbs 1.1", fmt.Sprint(driver.Def.GUID(), " ", driver.Def.Name(), " ", driver.Def.Version()))
}

// With a pointer in them, a caller's arrays would escape to the heap.
func TestSGEsAndCompletionsHoldNoPointers(t *testing.T) {
	for _, of := range []reflect.Type{reflect.TypeFor[driver.SGE](), reflect.TypeFor[driver.WC]()} {
		for field := range of.Fields() {
			assert.True(t, field.Type.Size() == 0 || field.Type.Kind() <= reflect.Uint64, field.Name)
		}
	}
}

func TestEveryPortCapabilityHasItsBit(t *testing.T) {
	assert.Equal(t, "0x1|SM|Notice|Trap|OptionalIPD|AutomaticMigration|SLMapping|MKeyNVRAM|PKeyNVRAM|LEDInfo|SMDisabled|"+
		"SystemImageGUID|PKeySwitchExternalPortTrap|0x2000|ExtendedSpeeds|CapabilityMask2|CM|SNMPTunnel|Reinit|DeviceManagement|"+
		"VendorClass|DRNotice|CapabilityMaskNotice|BootManagement|LinkLatency|ClientRegistration|IPBasedGIDs|LinkSpeedWidthPairsTable|"+
		"VendorSpecificMADsTable|MulticastPKeyTrapSuppression|MulticastFDBTop|HierarchyInfo", (^driver.PortCaps(0)).String())
	assert.Equal(t, "SetNodeDescription|PortInfoExtended|Virtualization|SwitchPortStateTable|LinkWidth2x|HDR|MKeyProtectBitsExt|"+
		"EnhancedTrap128|PartitionTop|EnhancedQoSArbiter|NDR|ExtendedSpeeds2|XDR|0x2000", driver.PortCaps2(0x3fff).String())
}

func TestParsePortCaps(t *testing.T) {
	for text, want := range map[string]driver.PortCaps{"": 0, "0": 0, "sm, CM\r\n": 0x10002, "0x0050c048|Trap": 0x50c048, "IPBasedGIDs 1": 1<<26 | 1} {
		caps := driver.PortCapReinit
		require.NoError(t, caps.UnmarshalText([]byte(text)))
		assert.Equal(t, want, caps, text)
	}
	for _, bad := range []string{"OtherLocalChangesNotice", "0x100000000", "-1"} {
		err := new(driver.PortCaps).UnmarshalText([]byte("SM|" + bad))
		assert.ErrorIs(t, err, driver.ErrInvalid)
		assert.ErrorContains(t, err, bad)
	}
	assert.Error(t, new(driver.PortCaps2).UnmarshalText([]byte("0x10000")))
}

func roundTrip[T fmt.Stringer, P interface {
	*T
	UnmarshalText([]byte) error
}](t *testing.T, text string) {
	var value, again T
	if err := P(&value).UnmarshalText([]byte(text)); err != nil {
		require.ErrorIs(t, err, driver.ErrInvalid)
		return
	}
	require.NoError(t, P(&again).UnmarshalText([]byte(value.String())))
	require.Equal(t, value, again)
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"SM|0x2000", "0xffffffff", "hdr,ndr", "0002:c903:0000:0001", "192.0.2.1", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip[driver.PortCaps](t, text)
		roundTrip[driver.PortCaps2](t, text)
		roundTrip[driver.GUID](t, text)
		roundTrip[driver.GID](t, text)
	})
}

func TestEncodedSizesAndTimes(t *testing.T) {
	for n, want := range map[int]string{255: "MTU(0)", 256: "256", 1500: "1024", 9000: "4096"} {
		assert.Equal(t, want, driver.MTUFor(n).String())
	}
	for code, tens := range []int{
		65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
	} {
		assert.Equal(t, time.Duration(tens)*10*time.Microsecond, driver.RNRDelay(uint8(code)), code)
	}
	assert.Equal(t, []time.Duration{0, 8192, 67108864}, []time.Duration{driver.ACKTimeout(0), driver.ACKTimeout(1), driver.ACKTimeout(14)})
}

func TestTheStateMachine(t *testing.T) {
	rc, _ := driver.RC.Transport()
	var moves []string
	for from := range driver.StateError + 1 {
		line := from.String() + ":"
		for to := range driver.StateError + 2 {
			if _, _, ok := rc.Transition(from, to); ok {
				line += " " + to.String()
			}
		}
		moves = append(moves, line)
	}
	assert.Equal(t, []string{
		"RESET: RESET INIT", "INIT: RESET INIT RTR ERR", "RTR: RESET RTS ERR", "RTS: RESET RTS SQD ERR",
		"SQD: RESET RTS SQD ERR", "SQE: RESET RTS ERR", "ERR: RESET ERR",
	}, moves)

	for kind, want := range map[driver.QPType]string{
		driver.RC: "Access|PKeyIndex|Port Path|MTU|RecvPSN|RNRTimer|ResponderResources|RemoteQPN Timeout|Retries|RNRRetries|InitiatorDepth|SendPSN",
		driver.UC: "Access|PKeyIndex|Port Path|MTU|RecvPSN|RemoteQPN SendPSN",
		driver.UD: "PKeyIndex|Port|QKey 0 SendPSN",
	} {
		transport, err := kind.Transport()
		require.NoError(t, err)
		for from, want := range strings.Fields(want) {
			required, _, _ := transport.Transition(driver.QPState(from), driver.QPState(from+1))
			assert.Equal(t, want, required.String(), kind)
		}
	}
	_, err := driver.QPType(0).Transport()
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, rc.CheckModify(driver.StateRTS, &driver.QPAttr{CurrentState: driver.StateRTR}, driver.AttrCurrentState), "CurrentState is RTR")
}

func ExamplePortCaps() {
	var caps driver.PortCaps
	if err := caps.UnmarshalText([]byte("0x04010000")); err == nil {
		fmt.Println(caps)
	}
	// Output: CM|IPBasedGIDs
}

// A call that joined these would break every driver, and still compile.
func TestTheCallsThatVersion1Requires(t *testing.T) {
	var required []string
	for field := range reflect.TypeFor[driver.Table]().Fields() {
		if field.Tag.Get("since") == "1.0" {
			required = append(required, field.Name)
		}
	}
	assert.Equal(t, "OpenContext CloseContext QueryDevice QueryPort QueryGIDs QueryPKey NextEvent AllocPD DeallocPD "+
		"RegisterMR DeregisterMR CreateCQ DestroyCQ CreateQP ModifyQP QueryQP DestroyQP", strings.Join(required, " "))
}
