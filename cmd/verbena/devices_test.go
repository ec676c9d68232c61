package main

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/conformance"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

type listedDevice struct {
	Name, Driver, Error string
	Hardware            bool
	Interfaces          []map[string]string
	Attributes          map[string]any
	Ports               []struct {
		State    string
		GIDs     []map[string]any
		Counters map[string]uint64
	}
}

func TestDevicesListsTheUserspaceDevice(t *testing.T) {
	devices := decodeJSON[[]listedDevice](t, runVerbena(t, "devices", "--json"))
	i := slices.IndexFunc(devices, func(d listedDevice) bool { return d.Driver == "rxe" && !d.Hardware })
	require.GreaterOrEqual(t, i, 0, devices)
	d := devices[i]
	assert.Contains(t, d.Interfaces, map[string]string{"name": "verbs", "guid": "f0ebae86-edb5-4b40-a10a-44d5db3b964e", "version": "1.1"})
	require.Len(t, d.Ports, 1)
	assert.Equal(t, "Active", d.Ports[0].State)
	assert.Equal(t, "RoCE v2", d.Ports[0].GIDs[0]["type"])
	assert.Empty(t, d.Attributes)
}

func TestDevicesVerbose(t *testing.T) {
	devices := decodeJSON[[]listedDevice](t, runVerbena(t, "devices", "-v", "--json", "rxe:"))
	require.Len(t, devices, 1)
	assert.Regexp(t, `^0x[0-9a-f]{16}$`, devices[0].Attributes["node_guid"])
	assert.Positive(t, devices[0].Attributes["max_qp"])
	assert.NotEmpty(t, devices[0].Ports[0].Counters)

	assert.Regexp(t, `(?m)^  device_cap_flags +0x\w+ .*RNRNAK`, runVerbena(t, "devices", "-v", "-d", "rxe:").stdout)
	assert.Equal(t, "0x04010001 0x1 CM IPBasedGIDs", maskOf(verbs.PortCapCM|verbs.PortCapIPBasedGIDs|1).String())
}

func TestDevicesWithABrokenDriver(t *testing.T) {
	registry.Register(registry.Driver{
		Name: "broken",
		Devices: func(context.Context) ([]registry.Info, error) {
			return []registry.Info{{Name: "bad0", Description: "\x1b[2J", Rank: -1}}, nil
		},
		Open: func(context.Context, string) (*registry.Device, error) { return nil, errors.New("on\nfire") },
	})
	defer registry.Default.Unregister("broken")

	o := runVerbena(t, "devices")
	assert.Equal(t, statusOK, o.status)
	assert.Regexp(t, `broken:bad0 +\\x1b\[2J\n  error .*on\\nfire\n`, o.stdout)
	assert.Contains(t, o.stdout, "rxe:")

	assert.Equal(t, statusFailed, runVerbena(t, "devices", "broken:bad0").status)
	assert.Equal(t, statusUsage, runVerbena(t, "devices", "nonesuch0").status)
}

func TestAnUnknownInterfaceIsListedEverywhere(t *testing.T) {
	type table struct{ _ struct{} }
	const guid = "5b1e7c34-9a0d-4e62-8f17-c2d4a6b8e901"
	def := iface.Define[table](uuid.MustParse(guid), "optics", iface.V(2, 3))
	registry.Register(registry.Driver{
		Name:    "extended",
		Devices: func(context.Context) ([]registry.Info, error) { return nil, nil },
		Open: func(ctx context.Context, _ string) (*registry.Device, error) {
			dev, err := registry.Open(ctx, "rxe:")
			if err != nil {
				return nil, err
			}
			return dev.Extend(def.Offer(iface.V(2, 3), new(table))), nil
		},
	})
	defer registry.Default.Unregister("extended")
	assert.Contains(t, runVerbena(t, "devices", "extended:").stdout, "optics 2.3 ("+guid+")")

	report, err := conformance.Run(t.Context(), conformance.Named("extended:"), conformance.Options{Match: regexp.MustCompile("^iface/")})
	require.NoError(t, err)
	assert.True(t, report.OK)
	for _, write := range []func(io.Writer) error{report.WriteHTML, report.WriteJUnit, report.WriteJSON} {
		var out strings.Builder
		require.NoError(t, write(&out))
		assert.Contains(t, out.String(), guid)
	}
}
