//go:build linux && (amd64 || arm64)

package pvrdma_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	_ "github.com/verbena/verbena/drivers/pvrdma"
	"github.com/verbena/verbena/drivers/pvrdma/internal/model"
	"github.com/verbena/verbena/internal/rig/fakekernel"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/verbena/verbena/drivers/pvrdma_test.confined"))
}

var latest = model.Options{Version: 20}

// onModel runs body in a child process, under a fake kernel with the device.
func onModel(t *testing.T, o model.Options, body func(*testing.T)) {
	t.Helper()
	if fakekernel.Inside() {
		body(t)
		return
	}
	model.Start(t, o).Rerun()
}

func onEveryVersion(t *testing.T, body func(*testing.T, model.Options)) {
	for _, o := range []model.Options{{Version: 17, OldKernel: true}, {Version: 17}, {Version: 18}, {Version: 19}, latest} {
		name := fmt.Sprint("version ", o.Version)
		if o.OldKernel {
			name += " on an old kernel"
		}
		t.Run(name, func(t *testing.T) { onModel(t, o, func(t *testing.T) { body(t, o) }) })
	}
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

func openDevice(t testing.TB) *registry.Device {
	t.Helper()
	dev := must(registry.Open(t.Context(), "pvrdma:"))(t)
	t.Cleanup(func() { require.NoError(t, dev.Close()) })
	return dev
}

// side is a context with one of everything.
type side struct {
	hca *verbs.Context
	pd  *verbs.PD
	mr  *verbs.MR
	cq  *verbs.CQ
}

func newSide(t testing.TB) *side {
	t.Helper()
	s := &side{hca: must(verbs.Open(openDevice(t)))(t)}
	t.Cleanup(func() { require.NoError(t, s.hca.Close()) })
	s.pd = must(s.hca.AllocPD())(t)
	s.mr = must(s.pd.Register(make([]byte, 1<<16), verbs.LocalWrite|verbs.RemoteAccess))(t)
	s.cq = must(s.hca.CreateCQ(verbs.CQConfig{Depth: 16}))(t)
	return s
}

func (s *side) newQP(t testing.TB, config verbs.QPConfig) *verbs.QP {
	t.Helper()
	config.SendCQ, config.SendDepth = s.cq, 4
	if config.SRQ == nil {
		config.RecvDepth = 4
	}
	return must(s.pd.CreateQP(config))(t)
}

func (s *side) sgl(offset, length int) []verbs.SGE { return []verbs.SGE{s.mr.Slice(offset, length)} }

// next waits for a successful completion.
func (s *side) next(t testing.TB) verbs.WC {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var wcs [1]verbs.WC
	must(s.cq.Wait(ctx, wcs[:]))(t)
	require.NoError(t, wcs[0].Err())
	return wcs[0]
}

func connect(t testing.TB, a, b *verbs.QP) {
	t.Helper()
	require.NoError(t, a.Connect(b.Endpoint()))
	require.NoError(t, b.Connect(a.Endpoint()))
}
