package mad_test

import (
	"encoding/hex"
	"math/bits"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/mad"
	verbs "github.com/verbena/verbena/verbs/driver"
)

func attributes() []mad.Attribute {
	return []mad.Attribute{
		new(mad.NodeInfo), new(mad.NodeDescription), new(mad.PortInfo), new(mad.SwitchInfo), new(mad.ClassPortInfo),
		new(mad.PortCounters), new(mad.PortCountersExtended), new(mad.NodeRecord), new(mad.PathRecord),
	}
}

func TestEachBitBelongsToOneField(t *testing.T) {
	for _, attr := range attributes() {
		value := reflect.ValueOf(attr).Elem()
		zero, err := attr.MarshalBinary()
		require.NoError(t, err)
		require.ErrorIs(t, attr.UnmarshalBinary(zero[1:]), mad.ErrMalformed)
		if value.Kind() != reflect.Struct {
			continue
		}
		reached := map[string]bool{}
		for bit := range 8 * len(zero) {
			wire := make([]byte, len(zero))
			wire[bit/8] = 0x80 >> (bit % 8)
			require.NoError(t, attr.UnmarshalBinary(wire))
			var set []string
			for field, v := range value.Fields() {
				if !v.IsZero() {
					set, reached[field.Name] = append(set, field.Name), true
				}
			}
			require.LessOrEqual(t, len(set), 1, "bit %d of %T is in %v", bit, attr, set)
			if again, err := attr.MarshalBinary(); len(set) == 1 {
				require.NoError(t, err)
				require.Equal(t, wire, again, "bit %d of %T", bit, attr)
			}
		}
		assert.Len(t, reached, value.NumField()-1, "%T has a field that is not on the wire", attr)
	}
}

func TestPathRecordLayout(t *testing.T) {
	wire, err := hex.DecodeString(strings.Join(strings.Fields(`
		0102030405060708 fe800000000000000000000000200000 fe800000000000000000000000100001
		0002 0001 8abcde40 20 85 ffff 1237 84 90 92 03 000000000000`), ""))
	require.NoError(t, err)
	var got mad.PathRecord
	require.NoError(t, got.UnmarshalBinary(wire))
	assert.Equal(t, mad.PathRecord{
		ServiceID: 0x0102030405060708, DGID: mad.GID{0xfe, 0x80, 13: 0x20}, SGID: mad.GID{0xfe, 0x80, 13: 0x10, 15: 1}, DLID: 2, SLID: 1,
		RawTraffic: true, FlowLabel: 0xabcde, HopLimit: 0x40, TrafficClass: 0x20, Reversible: true, NumPaths: 5, PKey: 0xffff,
		QoSClass: 0x123, ServiceLevel: 7, MTUSelector: 2, MTU: verbs.MTU2048, RateSelector: 2, Rate: 16,
		PacketLifeTimeSelector: 2, PacketLifeTime: 18, Preference: 3,
	}, got)
}

func TestValueThatDoesNotFit(t *testing.T) {
	for message, attr := range map[string]mad.Attribute{
		"8 does not fit the 3 bits at byte 34": &mad.PortInfo{LMC: 8},
		"the limit is 64":                      &mad.NodeRecord{Description: mad.NodeDescription(strings.Repeat("x", 65))},
	} {
		_, err := attr.MarshalBinary()
		require.ErrorIs(t, err, mad.ErrInvalid)
		require.ErrorContains(t, err, message)
	}
}

func TestCapabilityMasks(t *testing.T) {
	assert.Equal(t, "Trap|SLMapping|ExtendedSpeeds|CapabilityMask2|VendorClass|CapabilityMaskNotice", mad.CapabilityMask(0x0050c048).String())
	assert.Equal(t, "LinkWidth2x|HDR", mad.PortCaps2(0x30).String())
	assert.Equal(t, "0x1|0x2000|OtherLocalChangesNotice", mad.CapabilityMask(1|1<<13|1<<26).String())
	var mask mad.CapabilityMask
	require.NoError(t, mask.UnmarshalText([]byte("0x1|sm, OtherLocalChangesNotice")))
	assert.EqualValues(t, 1|1<<1|1<<26, mask)
	require.ErrorIs(t, mask.UnmarshalText([]byte("IPBasedGIDs")), mad.ErrInvalid)
	assert.NotEqual(t, verbs.PortCaps(1<<26).String(), mad.CapabilityMask(1<<26).String())
	assert.Equal(t, 12, bits.TrailingZeros16(uint16(verbs.PortCap2XDR)))
}

func TestSpeedFollowsTheCapabilities(t *testing.T) {
	port := mad.PortInfo{LinkSpeedActive: 4, LinkSpeedExtActive: 8, LinkSpeedExt2Active: 2}
	assert.Equal(t, verbs.SpeedQDR, port.Speed(nil))
	assert.Equal(t, verbs.SpeedNDR, port.Speed(&mad.PortInfo{CapabilityMask: mad.CapExtendedSpeeds, CapabilityMask2: verbs.PortCap2ExtendedSpeeds2}))
	port.CapabilityMask, port.CapabilityMask2 = mad.CapExtendedSpeeds|mad.CapCapabilityMask2, verbs.PortCap2ExtendedSpeeds2
	assert.Equal(t, verbs.SpeedXDR, port.Speed(nil))
}

func TestRecords(t *testing.T) {
	table := func(size, recordSize int) *mad.MAD {
		return &mad.MAD{Attr: mad.AttrNodeRecord, Data: make([]byte, size), RecordSize: recordSize}
	}
	records, err := mad.Records[mad.NodeRecord](table(112+108, 112))
	require.NoError(t, err, "the last record needs no padding")
	assert.Len(t, records, 2)
	for message, m := range map[string]*mad.MAD{
		"cut short in record 2": table(200, 112), "no record size": table(200, 0), "not 0x0011": {Attr: mad.AttrPathRecord},
		"status 0x0301 (busy, no records)": {Status: mad.StatusNoRecords | mad.StatusBusy},
	} {
		_, err := mad.Records[mad.NodeRecord](m)
		require.ErrorContains(t, err, message)
	}
}

func TestParseRoute(t *testing.T) {
	route, err := mad.ParseRoute(" 0, 1,17 ")
	require.NoError(t, err)
	left, right := route.Then(1), route.Then(2)
	assert.Equal(t, "0,1,17,1 0,1,17,2", left.String()+" "+right.String())
	for _, bad := range []string{"", "1,2", "0,", "0,0", "0,255", "0,x", "0" + strings.Repeat(",1", 64)} {
		_, err := mad.ParseRoute(bad)
		require.ErrorIs(t, err, mad.ErrInvalid, bad)
	}
}

func FuzzRoute(f *testing.F) {
	f.Add("0")
	f.Add(" 0, 1,254")
	f.Add("0,255,")
	f.Fuzz(func(t *testing.T, text string) {
		route, err := mad.ParseRoute(text)
		if err != nil {
			require.ErrorIs(t, err, mad.ErrInvalid)
			return
		}
		again, err := mad.ParseRoute(route.String())
		require.NoError(t, err)
		assert.Equal(t, route, again)
	})
}

func FuzzRecords(f *testing.F) {
	f.Add(make([]byte, 224), 112)
	f.Add(make([]byte, 200), 112)
	f.Add([]byte{1}, -8)
	f.Fuzz(func(t *testing.T, data []byte, size int) {
		records, err := mad.Records[mad.NodeRecord](&mad.MAD{Attr: mad.AttrNodeRecord, Data: data, RecordSize: size})
		if err != nil {
			require.ErrorIs(t, err, mad.ErrMalformed)
		}
		assert.LessOrEqual(t, 108*len(records), len(data))
	})
}

func FuzzDatagram(f *testing.F) {
	for _, class := range []byte{0x01, 0x81, 0x03, 0x04, 0x07, 0x0a, 0x30} {
		f.Add([]byte{1, class, 1, 0x81, 0x80, 0, 0, 5, 9, 9, 45: 1, 64: 'x', 130: 3})
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		for _, attr := range attributes() {
			if attr.UnmarshalBinary(wire) == nil {
				_, err := attr.MarshalBinary()
				require.NoError(t, err)
			}
		}
		var m, again mad.MAD
		if m.UnmarshalBinary(append(wire, make([]byte, mad.Size)...)[:mad.Size]) != nil {
			return
		}
		encoded, err := m.MarshalBinary()
		require.NoError(t, err)
		require.NoError(t, again.UnmarshalBinary(encoded))
		assert.Equal(t, m.String(), again.String())
		assert.Equal(t, m.Data, again.Data)
		assert.Equal(t, m.Key, again.Key)
	})
}
