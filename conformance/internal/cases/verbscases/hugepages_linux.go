package verbscases

import (
	"golang.org/x/sys/unix"

	"github.com/verbena/verbena/conformance/internal/agent"
	"github.com/verbena/verbena/conformance/internal/rig"
	"github.com/verbena/verbena/conformance/internal/suite"
	"github.com/verbena/verbena/verbs/driver"
)

// hugePages returns n transparent huge pages. A kernel that has none to spare
// gives small ones, and does not say so.
func hugePages(t *suite.T, h *rig.Host, n int) []byte {
	mapped, err := unix.Mmap(-1, 0, (n+1)*hugePage, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	t.Must(err, "mapping memory")
	t.Cleanup(func() {
		h.Close()
		t.Must(unix.Munmap(mapped), "unmapping memory")
	})
	mem := mapped[hugePage-agent.Describe(driver.MemoryPrivate, mapped, 0).IOVA%hugePage:][:n*hugePage]
	if err := unix.Madvise(mem, unix.MADV_HUGEPAGE); err != nil {
		t.Logf("the pages are small ones: %v", err)
	}
	return mem
}
