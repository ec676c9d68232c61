package uverbs

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/kernel/uverbs/abi"
	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/registry"
)

func TestOpeningSaysWhatIsWrong(t *testing.T) {
	rxe := &Driver{Name: "rxe", MinABI: 1, MaxABI: 2, ID: abi.DriverRXE, Verbs: iface.V(1, 0)}
	for want, c := range map[string]struct {
		spec, path, text string
		is               error
	}{
		"no \"rxe9\"":        {spec: "rxe9", is: registry.ErrNoDevice},
		"takes none":         {spec: "rxe0,speed=9", is: registry.ErrBadName},
		"ABI is version 7":   {path: "abi_version", text: "7", is: errors.ErrUnsupported},
		"try ibverbs:rxe0":   {path: "uverbs0/abi_version", text: "3", is: errors.ErrUnsupported},
		"modprobe ib_uverbs": {path: "uverbs0/ibdev", text: "another"},
	} {
		tree := sysfstest.RXE()
		if c.path != "" {
			tree["class/infiniband_verbs/"+c.path] = c.text
		}
		t.Setenv("SYSFS_PATH", sysfstest.Write(t, tree))
		_, err := rxe.Registration().Open(t.Context(), c.spec)
		require.ErrorContains(t, err, want)
		if c.is != nil {
			require.ErrorIs(t, err, c.is)
		}
	}
}
