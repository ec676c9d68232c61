package driver

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/iface"
	verbs "github.com/verbena/verbena/verbs/driver"
)

func TestADriverOfTheFirstVersionIsGivenNothingNewer(t *testing.T) {
	var listened []ListenConfig
	var resolved []RouteConfig
	table := &Table{
		Listen: func(config ListenConfig) (ID, error) {
			listened = append(listened, config)
			return ID{}, nil
		},
		Resolve: func(_ context.Context, config RouteConfig) (ID, error) {
			resolved = append(resolved, config)
			return ID{}, nil
		},
	}
	limitToVersion(table, iface.V(1, 0))

	for _, config := range []ListenConfig{{Type: verbs.UC}, {Protocol: ProtocolIB}, {IPv6Only: true}} {
		_, err := table.Listen(config)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	for _, config := range []RouteConfig{{Type: verbs.UC}, {Protocol: ProtocolIB}} {
		_, err := table.Resolve(t.Context(), config)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	_, err := table.Listen(ListenConfig{Backlog: 1, ReusePort: true, AnyHostAddr: true})
	require.NoError(t, err)
	_, err = table.Resolve(t.Context(), RouteConfig{Protocol: ProtocolTCP, ReusePort: true, AnyHostAddr: true})
	require.NoError(t, err)
	assert.Equal(t, []ListenConfig{{Backlog: 1}}, listened)
	assert.Equal(t, []RouteConfig{{Protocol: ProtocolTCP}}, resolved)
}
