package plugin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/netip"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	cm "github.com/verbena/verbena/cm/driver"
	"github.com/verbena/verbena/iface"
	mad "github.com/verbena/verbena/mad/driver"
	"github.com/verbena/verbena/plugin/internal/bridgetest"
	"github.com/verbena/verbena/verbs/driver"
	xrc "github.com/verbena/verbena/xrc/driver"
)

// sample returns a t with every field set, to a value that depends only on its name.
// Its functions do nothing.
func sample(t reflect.Type, name string, handle func(field string) any) reflect.Value {
	v := reflect.New(t).Elem()
	n := crc32.ChecksumIEEE([]byte(name))%100 + 1
	switch t {
	case reflect.TypeFor[netip.AddrPort]():
		return reflect.ValueOf(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(n)))
	case reflect.TypeFor[netip.Addr]():
		return reflect.ValueOf(netip.AddrFrom4([4]byte{127, 0, 0, byte(n)}))
	case reflect.TypeFor[driver.MemoryKind]():
		return reflect.ValueOf(driver.MemoryDMABuf) // which the stub does not map
	case reflect.TypeFor[cm.EventType]():
		return reflect.ValueOf(cm.EventRequest)
	}
	switch t.Kind() {
	case reflect.UnsafePointer:
	case reflect.Func:
		v.Set(reflect.MakeFunc(t, func([]reflect.Value) (results []reflect.Value) {
			for out := range t.Outs() {
				results = append(results, reflect.Zero(out))
			}
			return results
		}))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(name)
	case reflect.Interface:
		v.Set(reflect.ValueOf(handle(name)))
	case reflect.Pointer:
		v.Set(sample(t.Elem(), name, handle).Addr())
	case reflect.Slice:
		v.Set(reflect.Append(v, sample(t.Elem(), name, handle)))
	case reflect.Array:
		v.Index(0).Set(sample(t.Elem(), name, handle))
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		v.SetMapIndex(sample(t.Key(), name, handle), sample(t.Elem(), name, handle))
	case reflect.Struct:
		for field, part := range v.Fields() {
			if field.IsExported() {
				part.Set(sample(field.Type, field.Name, handle))
			}
		}
	default:
		v.Set(reflect.ValueOf(n).Convert(t))
	}
	return v
}

// describe prints all of a value but its functions, and its handles as name says.
func describe(v reflect.Value, name func(handle any) any) string {
	switch {
	case v.Kind() == reflect.Func:
		return ""
	case v.Kind() == reflect.Interface:
		return fmt.Sprint(name(v.Interface()))
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return describe(v.Elem(), name)
	case v.Kind() != reflect.Struct || v.Type().PkgPath() == "net/netip":
		return fmt.Sprintf("%+v", v)
	}
	var parts []string
	for field, part := range v.Fields() {
		if field.IsExported() {
			parts = append(parts, field.Name+":"+describe(part, name))
		}
	}
	return "{" + strings.Join(parts, " ") + "}"
}

// A mirror is a driver with every call. It notes its arguments, and returns samples.
// Its objects are the names of the calls that made them.
type mirror struct{ got, gave map[string][]reflect.Value }

func mirrored[T any](m *mirror, def iface.Def[T]) iface.Offer {
	table := new(T)
	for field, fn := range reflect.ValueOf(table).Elem().Fields() {
		if !field.IsExported() {
			continue
		}
		call := def.Name() + "." + field.Name
		fn.Set(reflect.MakeFunc(field.Type, func(args []reflect.Value) (results []reflect.Value) {
			for out := range field.Type.Outs() {
				if out == reflect.TypeFor[error]() {
					results = append(results, reflect.Zero(out))
				} else {
					results = append(results, sample(out, "result", func(string) any { return call }))
				}
			}
			if call == "mad.Send" || call == "mad.Recv" { // they count packets
				results[0] = reflect.ValueOf(1)
			}
			if call == "mad.Recv" {
				args[2].Index(0).Set(sample(reflect.TypeFor[mad.Packet](), "", nil))
				args[2].Index(0).FieldByName("Lost").SetBool(false) // unlike what the caller had there
			}
			m.got[call], m.gave[call] = args, results
			return results
		}))
	}
	return def.Offer(def.Version(), table)
}

// makers says which call has made the object that a call takes, as a parameter of
// that number or as a field. The first pattern that matches counts.
var makers = [][2]string{
	{`(SendCQ|RecvCQ|(Resize|Destroy)CQ 0|xrc.CreateSRQ 2)$`, "verbs.CreateCQ"},
	{`(DeallocPD 0|RegisterMR 0|AllocMW 0|verbs.Create(SRQ|QP|AH) 0|SendQP 0|xrc.CreateSRQ 1)$`, "verbs.AllocPD"},
	{`(CloseDomain|CreateSRQ|RecvQP) 0$`, "xrc.OpenDomain"},
	{`SRQ( 0)?$`, "verbs.CreateSRQ"},
	{`(QP|Failure|Multicast) \d$`, "verbs.CreateQP"},
	{`MR 0$`, "verbs.RegisterMR"},
	{`MW 0$`, "verbs.AllocMW"},
	{`AH 0$`, "verbs.CreateAH"},
	{`^cm`, "cm.Listen"},
	{`^mad`, "mad.Bind"},
	{``, "verbs.OpenContext"},
}

type tableCall struct {
	name string
	fn   reflect.Value
}

func callsOf[T any](t *testing.T, dev iface.Provider, def iface.Def[T]) (calls []tableCall) {
	ref := must(iface.Query(dev, def, iface.V(1, 0)))(t)
	t.Cleanup(ref.Release)
	for field, fn := range reflect.ValueOf(ref.Table).Elem().Fields() {
		if ref.Has(field.Name) && field.Name != "Progress" { // which is a record
			calls = append(calls, tableCall{def.Name() + "." + field.Name, fn})
		}
	}
	return calls
}

// askLessOfOld clears the fields for which a call of version 1.0 would be refused.
func askLessOfOld(args []reflect.Value) {
	for _, arg := range args {
		if arg.Type() == reflect.TypeFor[cm.ListenConfig]() {
			arg.FieldByName("IPv6Only").SetZero()
		}
		if arg.Type() == reflect.TypeFor[cm.ListenConfig]() || arg.Type() == reflect.TypeFor[cm.RouteConfig]() {
			arg.FieldByName("Type").SetZero()
		}
	}
}

// makeEveryCall calls all of our four tables through their bridges, and gives check
// what the caller and the driver have seen of each argument and result.
func makeEveryCall(t *testing.T, o bridgetest.Options, check func(call, caller, driver string)) {
	m := &mirror{map[string][]reflect.Value{}, map[string][]reflect.Value{}}
	dev := bridgetest.Join(t, iface.NewSet(nil, mirrored(m, driver.Def), mirrored(m, xrc.Def), mirrored(m, cm.Def), mirrored(m, mad.Def)), o)
	calls := slices.Concat(callsOf(t, dev, driver.Def), callsOf(t, dev, xrc.Def), callsOf(t, dev, cm.Def), callsOf(t, dev, mad.Def))
	destructor := regexp.MustCompile(`\.(Close|Destroy|Dealloc|Deregister|Unbind)`)
	last := slices.DeleteFunc(slices.Clone(calls), func(c tableCall) bool { return !destructor.MatchString(c.name) })
	calls = slices.DeleteFunc(calls, func(c tableCall) bool { return destructor.MatchString(c.name) })
	slices.Reverse(last)

	handles, objects := map[string]any{}, map[any]any{}
	same := func(object any) any { return object }
	for _, c := range append(calls, last...) {
		var args []reflect.Value
		for i, param := range slices.Collect(c.fn.Type().Ins()) {
			if param == reflect.TypeFor[context.Context]() {
				args = append(args, reflect.ValueOf(t.Context()))
				continue
			}
			args = append(args, sample(param, fmt.Sprint(i), func(field string) any {
				return handles[makers[slices.IndexFunc(makers, func(m [2]string) bool { return regexp.MustCompile(m[0]).MatchString(c.name + " " + field) })][1]]
			}))
		}
		if o.Old {
			askLessOfOld(args)
		}
		results := c.fn.Call(args)
		require.Nil(t, results[len(results)-1].Interface(), c.name)
		for i, arg := range args {
			if _, isContext := arg.Interface().(context.Context); !isContext {
				check(c.name, describe(arg, func(h any) any { return objects[h] }), describe(m.got[c.name][i], same))
			}
		}
		for i, result := range results[:len(results)-1] {
			got := describe(result, func(h any) any {
				handles[c.name], objects[h] = h, c.name
				return c.name
			})
			check(c.name, got, describe(m.gave[c.name][i], same))
		}
	}
}

// This covers the calls and the fields of later versions too.
func TestEveryCallAndFieldCrosses(t *testing.T) {
	makeEveryCall(t, bridgetest.Options{}, func(call, caller, driver string) { assert.Equal(t, driver, caller, call) })
}

// includes reports whether a has all that b has, besides fields that are 0.
func includes(a, b any) bool {
	switch b := b.(type) {
	case map[string]any:
		object, _ := a.(map[string]any)
		for key, want := range b {
			if got, ok := object[key]; (ok || want != 0.0) && !includes(got, want) {
				return false
			}
		}
		return object != nil
	case []any:
		list, _ := a.([]any)
		return slices.EqualFunc(list, b, includes)
	}
	return a == b
}

// The file has the method, the argument and the result of each call, as version 1.0
// sends them.
func TestCallsKeepTheirFirstForm(t *testing.T) {
	frozen := json.NewDecoder(strings.NewReader(string(must(os.ReadFile("testdata/calls-1.0.jsonl"))(t))))
	spy := func(method string, argument, result []byte) {
		var want, got any
		require.NoError(t, frozen.Decode(&want))
		require.NoError(t, json.Unmarshal(fmt.Appendf(nil, "[%q,%s,%s]", method, argument, result), &got))
		assert.True(t, includes(got, want), "it is %v\nand was %v", got, want)
	}
	makeEveryCall(t, bridgetest.Options{Old: true, Spy: spy}, func(string, string, string) {})
	assert.False(t, frozen.More())
}
