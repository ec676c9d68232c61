package doctor

import (
	"fmt"
	"io"
	"strings"

	"github.com/verbena/verbena/internal/termtext"
)

// Status is the verdict of one check.
type Status string

// The verdicts.
const (
	OK   Status = "ok"
	Warn Status = "warn" // some uses of RDMA will fail
	Fail Status = "fail" // a device is present and cannot be used
)

// Finding is the result of one check. All but those that are OK have a remedy.
type Finding struct {
	Check   string `json:"check"`
	Subject string `json:"subject"`
	Status  Status `json:"status"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

const reportVersion = 1

// Report is the result of an examination.
type Report struct {
	Version  int       `json:"format_version"`
	Findings []Finding `json:"findings"`
}

// Count returns how many findings have the status.
func (r Report) Count(status Status) int {
	n := 0
	for _, f := range r.Findings {
		if f.Status == status {
			n++
		}
	}
	return n
}

// WriteText writes the report for people.
func (r Report) WriteText(w io.Writer) error {
	var b strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&b, "%-4s  %-7s  %s: %s\n", f.Status, f.Check, termtext.Line(f.Subject), termtext.Line(f.Message))
		if f.Remedy != "" {
			fmt.Fprintf(&b, "%15sremedy: %s\n", "", termtext.Line(f.Remedy))
		}
	}
	fmt.Fprintf(&b, "\nfailures: %d, warnings: %d\n", r.Count(Fail), r.Count(Warn))
	_, err := io.WriteString(w, b.String())
	return err
}
