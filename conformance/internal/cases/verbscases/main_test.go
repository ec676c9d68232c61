package verbscases_test

import (
	"context"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/verbena/verbena/conformance/internal/agent"
	"github.com/verbena/verbena/conformance/internal/cases/verbscases"
	"github.com/verbena/verbena/conformance/internal/suite"
	_ "github.com/verbena/verbena/drivers/rxe"
	"github.com/verbena/verbena/filter"
	"github.com/verbena/verbena/iface"
	"github.com/verbena/verbena/internal/faults"
	"github.com/verbena/verbena/registry"
	"github.com/verbena/verbena/verbs/driver"
	xrcdriver "github.com/verbena/verbena/xrc/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var cases = sync.OnceValue(func() (all []suite.Case) {
	for _, area := range verbscases.Areas() {
		all = append(all, area.Cases...)
	}
	return all
})

func caseNamed(t *testing.T, id string) suite.Case {
	i := slices.IndexFunc(cases(), func(c suite.Case) bool { return c.ID == id })
	require.NotEqual(t, -1, i, "there is no case %s", id)
	return cases()[i]
}

func open(t *testing.T, name string) *registry.Device {
	device, err := registry.Open(t.Context(), name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return device
}

// spares opens userspace devices that can be removed, each behind wrap.
func spares(wrap func(iface.Provider) iface.Provider) func(context.Context) (suite.Spare, error) {
	return func(ctx context.Context) (suite.Spare, error) {
		device, err := registry.Open(ctx, "rxe:")
		if err != nil {
			return suite.Spare{}, err
		}
		return suite.Spare{Device: wrap(device), Close: device.Close, Remove: func() error {
			ref, err := iface.Query(device, faults.Def, iface.V(1, 0))
			if err == nil {
				ref.Table.Remove()
				ref.Release()
			}
			return err
		}}, nil
	}
}

func passes(t *testing.T, env *suite.Env, c suite.Case) {
	result := suite.Run(t.Context(), env, c)
	assert.Equal(t, suite.Passed, result.Status, "%s: %s\n%s", c.ID, result.Message, strings.Join(result.Log, "\n"))
	require.False(t, result.Hung)
}

func TestCasesAreWellFormed(t *testing.T) {
	assert.GreaterOrEqual(t, len(cases()), 500)
	id := regexp.MustCompile(`^[a-z]+(/[a-z0-9]+(-[a-z0-9]+)*)+$`)
	ids, rules := map[string]bool{}, map[string]string{}
	for _, c := range cases() {
		assert.Regexp(t, id, c.ID)
		assert.False(t, ids[c.ID], "%s is there twice", c.ID)
		assert.Empty(t, rules[c.Rule], "%s states the rule of another case", c.ID)
		ids[c.ID], rules[c.Rule] = true, c.ID
		assert.Regexp(t, `^[A-Z].*\.$`, c.Rule, c.ID)
		assert.NotEmpty(t, c.Source, c.ID)
	}
}

// TestSuiteJudgesTheDriver runs every case on the userspace device, which has
// every capability, behind the counting filter.
func TestSuiteJudgesTheDriver(t *testing.T) {
	counters := []*filter.Counter{filter.Count(open(t, "rxe:"))}
	env := &suite.Env{Device: counters[0], Seed: 1, Spare: spares(func(p iface.Provider) iface.Provider {
		counters = append(counters, filter.Count(p))
		return counters[len(counters)-1]
	})}
	_, err := env.Facts()
	require.NoError(t, err)
	called := map[string]bool{}
	tally := func() (sum filter.Tally) {
		for _, counter := range counters {
			for call, n := range counter.Counts() {
				sum.Calls += n.Calls
				if called[call] = called[call] || n.Calls > 0; !strings.HasSuffix(call, ".Wait") && !strings.HasSuffix(call, ".NextEvent") {
					sum.Errors += n.Errors
				}
			}
		}
		return sum
	}
	refusal := regexp.MustCompile(`(is|are) refused[.,]| refuses (every|port|the rest|INIT)`)
	// These ask the provider, which is below every table.
	noTable := regexp.MustCompile(`^(iface/|concurrent/interfaces$|removal/closed$)`)
	for _, c := range cases() {
		before := tally()
		passes(t, env, c)
		after := tally()
		if !noTable.MatchString(c.ID) {
			assert.Greater(t, after.Calls, before.Calls, "%s never calls the driver", c.ID)
		}
		if refusal.MatchString(c.Rule) && !strings.Contains(c.Rule, "refused, or") {
			assert.Greater(t, after.Errors, before.Errors, "%s is about a refusal, and none came from the driver", c.ID)
		}
	}

	every := []string{"verbs.QP.PostSend", "verbs.QP.PostRecv", "verbs.SRQ.PostRecv", "verbs.CQ.Poll", "verbs.CQ.Arm", "verbs.CQ.Wait"}
	for name, table := range map[string]reflect.Type{"verbs": reflect.TypeFor[driver.Table](), "xrc": reflect.TypeFor[xrcdriver.Table]()} {
		for field := range table.Fields() {
			if field.IsExported() {
				every = append(every, name+"."+field.Name)
			}
		}
	}
	maps.DeleteFunc(called, func(_ string, was bool) bool { return !was })
	assert.Subset(t, slices.Collect(maps.Keys(called)), every, "every call of both tables is covered")
}

// TestEitherEndCanBeRemote runs the two-ended cases over UDP between two devices,
// one of them behind an agent, in both roles.
func TestEitherEndCanBeRemote(t *testing.T) {
	for name, swap := range map[string]bool{"B is remote": false, "A is remote": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			peer, err := agent.New(open(t, "rxe:path=udp,mtu=1024"), suite.Address{})
			require.NoError(t, err)
			defer func() { assert.NoError(t, peer.Close()) }()
			env := &suite.Env{Device: open(t, "rxe:path=udp"), Remote: peer, Swap: swap, Seed: 2}
			for _, c := range cases() {
				if c.TwoEnded {
					passes(t, env, c)
				}
			}
		})
	}
}
