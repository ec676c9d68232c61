//go:build !linux

package verbscases

import (
	"github.com/verbena/verbena/conformance/internal/rig"
	"github.com/verbena/verbena/conformance/internal/suite"
)

// hugePages returns memory of the size of n huge pages. Only Linux is asked for
// real ones.
func hugePages(t *suite.T, _ *rig.Host, n int) []byte {
	t.Logf("the pages are small ones")
	return make([]byte, n*hugePage)
}
