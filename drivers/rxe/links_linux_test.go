package rxe_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/verbena/verbena/verbs"
)

// linkResources counts the process's mappings of rings, and its sockets.
func linkResources() (rings, sockets int) {
	for _, entry := range must(os.ReadDir("/proc/self/fd")) {
		target, _ := os.Readlink("/proc/self/fd/" + entry.Name()) // the directory's own is closed
		if strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	return strings.Count(string(must(os.ReadFile("/proc/self/maps"))), "verbena-ring"), sockets
}

func TestLinkEndsWithTheLastQPOfEitherEnd(t *testing.T) {
	for how, end := range map[string]func(t *testing.T, qp *verbs.QP){
		"closed": func(t *testing.T, qp *verbs.QP) { require.NoError(t, qp.Close()) },
		"reset":  func(t *testing.T, qp *verbs.QP) { moveTo(t, qp, verbs.StateReset) },
	} {
		t.Run(how, func(t *testing.T) {
			a, b := newHost(t, "", 4096), newHost(t, "", 4096)
			first := link{a: a.newQP(verbs.QPConfig{}), b: b.newQP(verbs.QPConfig{})}
			last := link{a: a.newQP(verbs.QPConfig{}), b: b.newQP(verbs.QPConfig{})}
			ringsBefore, socketsBefore := linkResources()
			join(t, "", first.a, first.b)
			join(t, "", last.a, last.b)

			end(t, first.a)
			awaitSharedMemory(t, last.a, framesOf(b.Context))
			rings, sockets := linkResources()
			require.Equal(t, ringsBefore+2, rings, "both ends map the one link")
			require.Equal(t, socketsBefore+2, sockets)

			end(t, last.a)
			repeatUntil(t, "both ends have freed the link", func() bool {
				rings, sockets := linkResources()
				return rings == ringsBefore && sockets == socketsBefore
			})
		})
	}
}
