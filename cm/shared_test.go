package cm_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/cm"
	"github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
	"github.com/verbena/verbena/verbs/driver"
)

// withHooks has the userspace device call opening before it opens, and closing
// before it closes.
func withHooks(t *testing.T, opening, closing func()) cm.Option {
	r, d := new(registry.Registry), rxe.Driver()
	open := d.Open
	d.Open = func(ctx context.Context, name string) (*registry.Device, error) {
		opening()
		dev, err := open(ctx, name)
		if err != nil {
			return nil, err
		}
		return registry.NewDevice(dev.Info(), iface.Filter(dev, driver.Def.Wrap(func(table *driver.Table) {
			inner := table.CloseContext
			table.CloseContext = func(hca driver.Handle) error {
				closing()
				return inner(hca)
			}
		})), dev), nil
	}
	require.NoError(t, r.Register(d))
	return cm.WithRegistry(r)
}

func TestASlowDeviceHoldsUpNoOther(t *testing.T) {
	for _, step := range []string{"opening", "closing"} {
		t.Run(step, func(t *testing.T) {
			entered, resume := make(chan struct{}), make(chan struct{})
			hooks := map[string]func(){"opening": func() {}, "closing": func() {}}
			hooks[step] = sync.OnceFunc(func() {
				close(entered)
				<-resume
			})
			slow := withHooks(t, hooks["opening"], hooks["closing"])
			var running sync.WaitGroup
			running.Go(func() {
				if ln, err := cm.Listen(t.Context(), "127.0.0.1:0", slow); assert.NoError(t, err) {
					assert.NoError(t, ln.Close())
				}
			})
			<-entered

			ln := listen(t)
			connect(t, ln, ln.Addr().String())
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			_, err := cm.Listen(ctx, "127.0.0.1:0", slow)
			assert.ErrorIs(t, err, context.DeadlineExceeded, "a call for the same device waits, within its context")

			close(resume)
			running.Wait()
			listen(t, slow)
		})
	}
}

func TestConcurrentCallsShareOneDevice(t *testing.T) {
	for _, option := range []cm.Option{cm.WithRegistry(userspaceOnly(t)), cm.WithDevice(openContext(t, "rxe:"))} {
		var contexts [8]*verbs.Context
		var all sync.WaitGroup
		for i := range contexts {
			all.Go(func() {
				if dev, err := cm.OpenDevice(t.Context(), "127.0.0.1:0", option); assert.NoError(t, err) {
					contexts[i] = closing(dev, nil)(t).Context()
				}
			})
		}
		all.Wait()
		for _, hca := range contexts {
			assert.Same(t, contexts[0], hca)
		}
	}
}
