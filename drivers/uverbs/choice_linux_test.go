package uverbs

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/rig/sysfstest"
	"github.com/verbena/verbena/registry"
)

func TestDevicesWithAnActivePortComeFirst(t *testing.T) {
	const down, initializing, active = "1: DOWN", "2: INIT", "4: ACTIVE"
	tree := sysfstest.Tree{}
	for name, ports := range map[string][]string{
		"card0": {down}, "card1": {initializing}, "card2": {down, active}, "card3": {active},
		"soft0": {down}, "soft1": {active},
	} {
		for i, state := range ports {
			tree[fmt.Sprintf("class/infiniband/%s/ports/%d/state", name, i+1)] = state
		}
	}
	t.Setenv("SYSFS_PATH", sysfstest.Write(t, tree))
	var r registry.Registry
	for name, rank := range map[string]int{"card": 1000, "soft": RankSoft} {
		d := &Driver{Name: name, Rank: rank, Verbs: iface.V(1, 0), Match: func(dev Device) bool { return dev.Name[:4] == name }}
		require.NoError(t, r.Register(d.Registration()))
	}

	infos, err := r.Devices(t.Context())
	require.NoError(t, err)
	var names []string
	for _, info := range infos {
		names = append(names, info.Name)
	}
	assert.Equal(t, []string{"card2", "card3", "soft1", "card0", "card1", "soft0"}, names)

	// These devices cannot be opened, but the error says which was tried.
	for name, want := range map[string]string{"": "card2", "hardware": "card2", "card:": "card2", "soft": "soft1", "card0": "card0"} {
		_, err := r.Open(t.Context(), name)
		assert.ErrorContains(t, err, want+" has no uverbs node", name)
	}
}
